"""Slicer's DICOM database, and the nodes that its importers make."""

import numpy as np
import pydicom
import slicer
from PhaseFlowSlicerLib import Arrays


class MultiVolume(slicer.vtkMRMLScalarVolumeNode):
    """slicer-core lacks the class, which is a scalar volume node with a component for each frame."""

    def IsA(self, name):
        return name == "vtkMRMLMultiVolumeNode" or super().IsA(name)

    def holding(self, voxels, affine):
        self.CopyContent(Arrays.makeVolume(voxels, affine))
        return self


class Database:
    """The part of ctkDICOMDatabase that the extension uses."""

    isOpen = True

    def __init__(self):
        self._headers, self._files = {}, {}

    def add(self, folder):
        """Returns the images, by series number and then by instance number."""
        images = [pydicom.dcmread(path) for path in folder.iterdir()]
        for image in images:
            self._headers[image.filename], self._files[image.SOPInstanceUID] = image, image.filename
        series = {number: [] for number in sorted({image.SeriesNumber for image in images})}
        for image in sorted(images, key=lambda image: image.InstanceNumber):
            series[image.SeriesNumber].append(image)
        return series

    def fileForInstance(self, uid):
        return self._files.get(uid, "")

    def fileValue(self, path, tag):
        element = self._headers[path].get(tuple(int(part, 16) for part in tag.split(",")))
        if element is None or element.is_empty:
            return ""
        return "\\".join(map(str, element.value)) if element.VM > 1 else str(element.value)


def load(app, folder):
    """As 5.12.3 does: a MultiVolume for a series of one slice, and an image sequence for some of several slices.

    Each is put into the views, and only then filed under its study.
    """
    hierarchy, nodes = app.scene.GetSubjectHierarchyNode(), []
    for number, images in slicer.dicomDatabase.add(folder).items():
        is_one_slice = len({tuple(image.ImagePositionPatient) for image in images}) == 1
        node = (_multi_volume if is_one_slice else _image_sequence)(app.scene, images)
        node.SetName(f"{number}: {images[0].get('SeriesDescription', 'MR')}")
        app.application_logic.GetSelectionNode().SetActiveVolumeID(node.GetID())
        app.application_logic.PropagateVolumeSelection()
        if is_one_slice:
            hierarchy.CreateItem(_study_item(hierarchy, images[0]), node)
        nodes.append(node)
    app.settle()
    return nodes


def _multi_volume(scene, images):
    voxels = np.stack([image.pixel_array.T[..., None] for image in images], axis=3)
    node = MultiVolume().holding(voxels, _affine(images[0]))
    node.SetAttribute("DICOM.instanceUIDs", " ".join(image.SOPInstanceUID for image in images))
    node.SetAttribute("MultiVolume.FrameLabels", ",".join(str(image.TriggerTime) for image in images))
    node.SetAttribute("MultiVolume.FrameIdentifyingDICOMTagName", "TriggerTime")
    node.SetAttribute("MultiVolume.FrameIdentifyingDICOMTagUnits", "ms")
    return scene.AddNode(node)


def _image_sequence(scene, images):
    sequence = scene.AddNewNodeByClass("vtkMRMLSequenceNode", f"{images[0].SeriesNumber}: images")
    for image in images:
        volume = Arrays.makeVolume(image.pixel_array.T[..., None], _affine(image))
        volume.SetAttribute("DICOM.instanceUIDs", image.SOPInstanceUID)
        volume.SetAttribute("DICOM.triggerTime", str(image.TriggerTime))
        sequence.SetDataNodeAtValue(volume, str(image.InstanceNumber))
    browser = scene.AddNewNodeByClass("vtkMRMLSequenceBrowserNode")
    browser.SetAndObserveMasterSequenceNodeID(sequence.GetID())
    return browser.GetProxyNode(sequence)


def _affine(image):
    across, down = np.reshape(image.ImageOrientationPatient, (2, 3)).astype(float)
    columns = across * image.PixelSpacing[1], down * image.PixelSpacing[0], np.cross(across, down)
    lps = np.vstack([np.column_stack([*columns, np.array(image.ImagePositionPatient, float)]), [0, 0, 0, 1]])
    return np.diag([-1.0, -1, 1, 1]) @ lps


def _study_item(hierarchy, image):
    if not (study := hierarchy.GetItemByUID("DICOM", image.StudyInstanceUID)):
        patient = hierarchy.CreateSubjectItem(hierarchy.GetSceneItemID(), f"{image.PatientName} ({image.PatientID})")
        study = hierarchy.CreateStudyItem(patient, "Heart")
        hierarchy.SetItemUID(study, "DICOM", image.StudyInstanceUID)
    return study
