"""Puts an image from a file, or the phantom, into the scene."""

from dataclasses import fields
from typing import Any

from PhaseFlowCore.imaging.stack import Cine, Stack
from PhaseFlowSlicerLib import Application, Arrays, Nodes, Origin, SceneFormat

_KEPT_ELSEWHERE = ("voxels", "affine", "warnings", "dicom_source", "synthetic", "acquired")


def addImage(image: Stack | Cine, name: str) -> Any:
    """Returns the volume node; for a cine, the proxy of a new sequence."""
    name = Application.scene().GenerateUniqueName(name)
    if isinstance(image, Stack):
        holder = volume = Application.scene().AddNode(Arrays.makeVolume(image.voxels, image.affine))
    else:
        holder = Nodes.addNode("vtkMRMLSequenceNode", name)
        volume = _addCine(image, holder)
    volume.SetName(name)
    volume.CreateDefaultDisplayNodes()
    stated = {field.name: getattr(image, field.name) for field in fields(image) if field.name not in _KEPT_ELSEWHERE}
    Nodes.store(holder, SceneFormat.STATED_ATTRIBUTE, stated)
    Nodes.store(holder, SceneFormat.WARNINGS_ATTRIBUTE, image.warnings)
    if image.synthetic:
        Origin.markSynthetic(holder)
    return volume


def _addCine(cine: Cine, sequence: Any) -> Any:
    step = 60 / cine.heart_rate / cine.frame_count if cine.heart_rate else cine.frame_interval_s
    sequence.SetIndexName("time" if step else "frame")
    sequence.SetIndexUnit("s" if step else "")
    frames = range(cine.frame_count)
    volumes = [Arrays.makeVolume(cine.voxels[..., frame], cine.affine) for frame in frames]
    if cine.acquired is not None:
        for volume, acquired in zip(volumes, cine.acquired.T, strict=True):
            Origin.markMadeSlices(volume, acquired, cine.slice_axis, areStandIns=not cine.synthetic)
    Nodes.setItems(sequence, volumes, [frame * (step or 1) for frame in frames])
    browser = Nodes.addNode("vtkMRMLSequenceBrowserNode", f"{sequence.GetName()} browser")
    browser.SetPlaybackRateFps(1 / step if step else cine.frame_count)
    browser.SetAndObserveMasterSequenceNodeID(sequence.GetID())
    Application.moduleLogic("sequences").UpdateProxyNodesFromSequences(browser)
    Application.showPlayBar(browser)
    return browser.GetProxyNode(sequence)
