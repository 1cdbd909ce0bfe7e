"""Inputs as Slicer's loaders leave them, and short ways to drive the panel."""

import lzma
import re
import tarfile
from functools import cache
from pathlib import Path

import numpy as np
import slicer
from PhaseFlowSlicerLib import Application, Arrays, Nodes
from PhaseFlowSlicerLib.Input.Loading import addImage
from PhaseFlowSlicerLib.Output.Chart import seriesOf
from PhaseFlowSlicerLib.Output.Segments import STRUCTURES, labelsOf
from PySide6.QtCore import QPointF, Qt
from PySide6.QtTest import QTest

from PhaseFlowCore.imaging.phantom import make_phantom, make_phantom_cine
from Testing.slicer_extension.harness.pythonqt import unwrap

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
    pick(app.ui.inputSelector, volume.GetName())
    app.ui.framesSpinBox.value = frames or app.ui.framesSpinBox.minimum
    return volume


def synthesize(app):
    return run(app, "synthesize")


def run(app, job):
    app.click(f"{job}Button")
    assert not app.ui.errorLabel.text, app.ui.errorLabel.text
    return app.logic.result()


def rows(html):
    """The first table's rows by their names, such as "LV ● measured", each with its cells that are not empty."""
    heading, *rows = (
        [re.sub("<.*?>", "", cell) for cell in re.findall("<td.*?>(.*?)</td>", row)]
        for row in re.findall("<tr>(.*?)</tr>", html.partition("</table>")[0])
    )
    return {name: {key: cell for key, cell in zip(heading[1:], cells, strict=True) if cell} for name, *cells in rows}


def click_on(app, canvas, value, button=Qt.MouseButton.LeftButton, wait=True):
    """With the mouse, on the shape that stands for `value`."""
    app.qt.processEvents()
    assert canvas.visible
    QTest.mouseClick(unwrap(canvas), button, pos=QPointF(*canvas.centreOf(value)).toPoint())
    if wait:
        app.settle()


def follow(app, target, label=None):
    """Click a link, by default in the list of suspect images."""
    label = label or app.ui.suspectsLabel
    assert label.visible and f'href="{target}"' in label.text
    unwrap(label).linkActivated.emit(target)
    app.settle()
    assert app.ui.errorLabel.text == ""


def stroke(app, segment, where, erases=False):
    """Paint or erase the (x, y, z) voxels `where` in Segment Editor."""
    affine = app.logic.result().outline.ed.affine
    app.editor.stroke(segment, Arrays.makeLabelmap(where.astype("u1"), affine), erases)


def texts_in(app, name):
    app.view(name).picture()
    props = app.view(name).renderWindow().GetRenderers().GetFirstRenderer().GetViewProps()
    return [prop.GetInput() for prop in props if prop.IsA("vtkTextActor") and prop.GetVisibility()]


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


def plotted(result):
    return {
        series.GetName(): slicer.util.arrayFromTableColumn(series.GetTableNode(), series.GetYColumnName())
        for series in seriesOf(result.node("chart"))
    }


def pixels_of(picture, colour):
    return np.argwhere(np.abs(picture.astype(int) - colour).max(axis=2) < 12)


def is_marked(picture):
    return len(pixels_of(picture[:32], (255, 209, 26))) > 200


def is_grey_below_the_mark(picture):
    return np.ptp(picture[32:], axis=2).max() == 0


def node_ids(app):
    return sorted(node.GetID() for node in app.scene.GetNodes())


def offered(selector):
    return [selector.itemText(index) for index in range(selector.count)]


def pick(selector, name):
    """As the user does, in a combo box."""
    [index] = [index for index, text in enumerate(offered(selector)) if text == name or text.startswith(f"{name} - ")]
    selector.currentIndex = index
    unwrap(selector).activated.emit(index)


def show_loaded(app, volume):
    """What each of Slicer's loaders ends with."""
    app.application_logic.GetSelectionNode().SetActiveVolumeID(volume.GetID())
    app.application_logic.PropagateVolumeSelection()
    return volume


def add_data(app, stack, name):
    volume = Arrays.makeVolume(stack.voxels, stack.affine)
    volume.SetName(name)
    app.scene.AddNode(volume).CreateDefaultDisplayNodes()
    show_loaded(app, volume)
    app.settle()
    return volume


def shown_in(app, view="Red"):
    return app.view(view).logic.GetBackgroundLayer().GetVolumeNode()


def reopen(app, path):
    assert app.scene.WriteToMRB(str(path))
    worker, app.logic._worker = app.logic._worker, None
    app.scene.Clear()
    # The application's progress dialog runs the event loop while a long scene is half read.
    progress = app.scene.AddObserver(app.scene.NodeAddedEvent, lambda *_event: Application.processEvents(), -100)
    assert app.scene.ReadFromMRB(str(path), False)  # as Add Data does, and a file dropped on the window
    app.scene.RemoveObserver(progress)
    app.logic._worker = worker
    app.settle()


def released_scene(folder, release):
    """Return the scene that a release saved."""
    samples, path = Path(__file__).parents[1] / "released" / release, folder / f"{release}.mrb"
    if release == "0.1":
        with tarfile.open(samples / "samples.tar.xz") as archive:
            path.write_bytes(archive.extractfile("./scene.mrb").read())
    else:
        path.write_bytes(lzma.decompress((samples / "scene.mrb.xz").read_bytes()))
    return path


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
