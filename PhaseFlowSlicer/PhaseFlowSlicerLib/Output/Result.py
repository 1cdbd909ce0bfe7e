"""One synthetic heartbeat in the scene: a sequence browser, and the nodes that it refers to by role."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from PhaseFlowCore.imaging.stack import Stack
from PhaseFlowCore.results.synthesis import Synthesis
from PhaseFlowSlicerLib import Application, Arrays, Nodes, SceneFormat
from PhaseFlowSlicerLib.Failure import Failure
from PhaseFlowSlicerLib.Output import Chart, Segments, Tables
from PhaseFlowSlicerLib.Output.Displacement import displacementOf

SEQUENCE_ROLES = ("cine", "segmentation", "displacement", "marker", "real")
PLAIN_ROLES = ("volumes", "band", "chart")


@dataclass(frozen=True)
class Result:
    """Holds nothing but the browser, so a reopened scene has its results back. The user may delete any node."""

    browser: Any

    @staticmethod
    def all() -> list["Result"]:
        browsers = Nodes.nodesOfClass("vtkMRMLSequenceBrowserNode")
        return [Result(browser) for browser in browsers if browser.GetAttribute(SceneFormat.VERSION_ATTRIBUTE)]

    @property
    def summary(self) -> Any:
        return json.loads(self.browser.GetAttribute(SceneFormat.SUMMARY_ATTRIBUTE))

    @property
    def sourceInstanceUIDs(self) -> list[str]:
        return str(self.browser.GetAttribute(SceneFormat.SOURCE_UIDS_ATTRIBUTE) or "").split()

    def node(self, role: str) -> Any:
        """A sequence, table or chart; or, for "input", the node that the result was made from."""
        return self.browser.GetNodeReference(f"PhaseFlow.{role}")

    def setNode(self, role: str, node: Any) -> None:
        self.browser.SetNodeReferenceID(f"PhaseFlow.{role}", node.GetID())

    def proxy(self, role: str) -> Any:
        sequence = self.node(role)
        return self.browser.GetProxyNode(sequence) if sequence else None

    def display(self, role: str) -> Any:
        proxy = self.proxy(role)
        return proxy.GetDisplayNode() if proxy else None

    def isWhole(self) -> bool:
        needed = [self.proxy(role) for role in SEQUENCE_ROLES if role != "real"] + [*map(self.node, PLAIN_ROLES)]
        return all(node is not None for node in needed)

    def nodes(self) -> list[Any]:
        chart = self.node("chart")
        nodes = [
            *map(self.proxy, SEQUENCE_ROLES),
            *map(self.node, SEQUENCE_ROLES + PLAIN_ROLES),
            *(Chart.seriesOf(chart) if chart else ()),
        ]
        return [node for node in nodes if node is not None]

    def remove(self) -> None:
        hierarchy, cine = Application.scene().GetSubjectHierarchyNode(), self.proxy("cine")
        folder = hierarchy.GetItemParent(hierarchy.GetItemByDataNode(cine)) if cine else 0
        self.browser.SetPlaybackActive(False)
        Nodes.removeNodes([self.browser, *self.nodes()])
        if folder and hierarchy.GetItemLevel(folder) == "Folder" and hierarchy.GetNumberOfItemChildren(folder) == 0:
            hierarchy.RemoveItem(folder)

    def requireWhole(self) -> None:
        if not self.isWhole():
            raise Failure("Part of this result has been deleted from the scene; click Synthesize to make it again.")

    def edLabels(self) -> Stack:
        return self._labels(0)

    def synthesis(self) -> Synthesis:
        """Read back from the nodes, so that an export is what is shown, with or without the input."""
        self.requireWhole()
        volumes, summary = Nodes.itemsOf(self.node("cine")), self.summary
        cine = np.stack([Arrays.voxelsOf(volume.GetImageData()).T for volume in volumes]).T
        return Synthesis(
            cine=cine,
            labels=np.stack([self._labels(frame).voxels.T for frame in range(len(volumes))]).T,
            displacement=displacementOf(Nodes.itemsOf(self.node("displacement"))),
            curves=Tables.curvesOf(self.node("volumes")),
            summary=summary,
            ed=Stack(cine[..., 0], Arrays.affineOf(volumes[0]), summary["heart_rate_bpm"]),
        )

    def _labels(self, frame: int) -> Stack:
        volume, node = self.node("cine").GetNthDataNode(frame), self.node("segmentation").GetNthDataNode(frame)
        segments = {structure.segmentID: structure.label for structure in Segments.STRUCTURES}
        affine = Arrays.affineOf(volume)
        return Stack(Segments.labelsOf(node, segments, volume.GetImageData().GetDimensions(), affine), affine)
