"""Puts an image from a file, or the phantom, into the scene."""

import json
from typing import Any

from PhaseFlowCore.imaging.stack import Cine, Stack
from PhaseFlowSlicerLib import Application, Arrays, Nodes, SceneFormat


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
    if image.warnings:
        holder.SetAttribute(SceneFormat.WARNINGS_ATTRIBUTE, json.dumps(image.warnings))
    return volume


def _addCine(cine: Cine, sequence: Any) -> Any:
    step = 60 / cine.heart_rate / cine.frame_count if cine.heart_rate else 1
    sequence.SetIndexName("time" if cine.heart_rate else "frame")
    sequence.SetIndexUnit("s" if cine.heart_rate else "")
    frames = range(cine.frame_count)
    volumes = (Arrays.makeVolume(cine.voxels[..., frame], cine.affine) for frame in frames)
    Nodes.setItems(sequence, volumes, [frame * step for frame in frames])
    browser = Nodes.addNode("vtkMRMLSequenceBrowserNode", f"{sequence.GetName()} browser")
    browser.SetPlaybackRateFps(1 / step if cine.heart_rate else cine.frame_count)
    browser.SetAndObserveMasterSequenceNodeID(sequence.GetID())
    Application.moduleLogic("sequences").UpdateProxyNodesFromSequences(browser)
    Application.showPlayBar(browser)
    return browser.GetProxyNode(sequence)
