"""Inputs as Slicer's loaders leave them, and short ways to drive the panel."""

from functools import cache
from pathlib import Path

import numpy as np
import slicer
from PhaseFlowSlicerLib import Arrays, Nodes
from PhaseFlowSlicerLib.Input.Loading import addImage
from PhaseFlowSlicerLib.Output.Segments import STRUCTURES, labelsOf

from PhaseFlowCore.imaging.phantom import make_phantom, make_phantom_cine

# Oblique, anisotropic and left-handed, like every phantom.
SMALL = {"size": (112, 100, 10), "spacing": (1.7, 1.9, 10)}
FRAMES = 6


@cache
def phantom():
    return make_phantom(**SMALL)


@cache
def phantom_cine():
    return make_phantom_cine(frames=FRAMES, **SMALL).cine


def choose(app, image=None, name="Heart", frames=FRAMES):
    volume = addImage(image or phantom().stack, name)
    app.settle()
    app.ui.inputSelector.setCurrentNode(volume)
    app.ui.framesSpinBox.value = frames or app.ui.framesSpinBox.minimum
    return volume


def synthesize(app):
    app.click("synthesizeButton")
    assert not app.ui.errorLabel.text, app.ui.errorLabel.text
    return app.logic.result()


def export(app, parent):
    app.dialogs.path = str(parent)
    app.click("exportButton")
    assert app.ui.errorLabel.text == ""
    return Path(app.ui.statusLabel.text.removeprefix("Exported to "))


def voxels(volume):
    return Arrays.voxelsOf(volume.GetImageData())


def shown_labels(result):
    cine, segments = result.proxy("cine"), {structure.segmentID: structure.label for structure in STRUCTURES}
    return labelsOf(result.proxy("segmentation"), segments, voxels(cine).shape, Arrays.affineOf(cine))


def node_ids(app):
    return sorted(node.GetID() for node in app.scene.GetNodes())


def offered(selector):
    return [selector.nodeFromIndex(index).GetName() for index in range(selector.nodeCount())]


def add_sequence(name, volumes, *, browser=True):
    """Indexed by frame number, with no name and no unit, as the DICOM importers do."""
    sequence = Nodes.addNode("vtkMRMLSequenceNode", name)
    sequence.SetIndexName("")
    sequence.SetIndexUnit("")
    for index, volume in enumerate(volumes):
        sequence.SetDataNodeAtValue(volume, str(index))
    if browser:
        Nodes.addNode("vtkMRMLSequenceBrowserNode", name).SetAndObserveMasterSequenceNodeID(sequence.GetID())
    return sequence


def slice_frames(cine, index, phases=None):
    affine = Arrays.shifted(cine.affine, (0, 0, index))
    affine[:3, 2] /= np.linalg.norm(affine[:3, 2])  # a lone slice loads with a spacing of 1 mm
    return [Arrays.makeVolume(cine.voxels[:, :, [index], phase], affine) for phase in phases or range(cine.frame_count)]


def add_linear_transform(matrix):
    node = Nodes.addNode("vtkMRMLLinearTransformNode", "Transform")
    node.SetMatrixTransformToParent(slicer.util.vtkMatrixFromArray(matrix))
    return node


class DicomDatabase:
    """The part of ctkDICOMDatabase that the extension uses."""

    isOpen = True

    def __init__(self, headers):
        self._headers = {str(path): header for path, header in headers.items()}

    def fileForInstance(self, uid):
        return next((path for path, header in self._headers.items() if header.SOPInstanceUID == uid), "")

    def fileValue(self, path, tag):
        element = self._headers[path].get(tuple(int(part, 16) for part in tag.split(",")))
        return "" if element is None else str(element.value)
