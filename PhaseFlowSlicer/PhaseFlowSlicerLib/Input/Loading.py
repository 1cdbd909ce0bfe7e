"""Puts an image from a file, or the phantom, into the scene."""

from dataclasses import fields
from typing import Any

import numpy as np

from PhaseFlowCore.imaging.stack import Cine, Stack
from PhaseFlowSlicerLib import Application, Arrays, Nodes, Origin, SceneFormat

_KEPT_ELSEWHERE = ("voxels", "affine", "dicom_source", "synthetic", "acquired", "interpolated", "files")


def addImage(image: Stack | Cine, name: str) -> Any:
    """Add an image to the scene, and return its volume node. For a cine that is the proxy of a new sequence."""
    name, isCine = Application.scene().GenerateUniqueName(name), isinstance(image, Cine)
    frames = np.moveaxis(image.voxels, 3, 0) if isCine else [image.voxels]
    volumes = [Arrays.makeVolume(frame, image.affine) for frame in frames]
    for volume, tags in zip(volumes, Origin.tagsOfInput(image).T, strict=True):
        Origin.markSlices(volume, tags, image.slice_axis)
    if isinstance(image, Cine):
        holder = Nodes.addNode("vtkMRMLSequenceNode", name)
        volume = _addCine(image, volumes, holder)
    else:
        holder = volume = Application.scene().AddNode(volumes[0])
    volume.SetName(name)
    volume.CreateDefaultDisplayNodes()
    stated = {field.name: getattr(image, field.name) for field in fields(image) if field.name not in _KEPT_ELSEWHERE}
    stated |= {"notices": list(map(vars, image.notices)), "axes": image.affine[:3, :3]}
    Nodes.store(holder, SceneFormat.STATED_ATTRIBUTE, stated)
    if image.synthetic:
        Origin.markSynthetic(holder)
    return volume


def _addCine(cine: Cine, volumes: list[Any], sequence: Any) -> Any:
    step = 60 / cine.heart_rate / cine.frame_count if cine.heart_rate else cine.frame_interval_s
    sequence.SetIndexName("time" if step else "frame")
    sequence.SetIndexUnit("s" if step else "")
    Nodes.setItems(sequence, volumes, [frame * (step or 1) for frame in range(cine.frame_count)])
    browser = Nodes.addNode("vtkMRMLSequenceBrowserNode", f"{sequence.GetName()} browser")
    browser.SetPlaybackRateFps(1 / step if step else cine.frame_count)
    browser.SetAndObserveMasterSequenceNodeID(sequence.GetID())
    Application.moduleLogic("sequences").UpdateProxyNodesFromSequences(browser)
    Application.showPlayBar(browser)
    return browser.GetProxyNode(sequence)
