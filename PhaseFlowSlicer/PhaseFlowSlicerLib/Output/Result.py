"""One result in the scene: a sequence browser, and the nodes that it refers to by role."""

from dataclasses import dataclass
from typing import Any

from PhaseFlowCore.figures.segments import Segments
from PhaseFlowCore.figures.summary import Source, ed_index
from PhaseFlowCore.imaging.stack import Stack
from PhaseFlowCore.options import Job
from PhaseFlowSlicerLib import Application, Arrays, Nodes, SceneFormat
from PhaseFlowSlicerLib.Display.ShortAxis import Framing, SliceGrid, frameHeart
from PhaseFlowSlicerLib.Failure import Failure
from PhaseFlowSlicerLib.Output import Chart
from PhaseFlowSlicerLib.Output.Recipe import Recipe
from PhaseFlowSlicerLib.Output.Segments import STRUCTURES, labelsOf
from PhaseFlowSlicerLib.Output.Surfaces import SURFACES

_NEEDED_SEQUENCES = ("cine", "segmentation", "displacement", "marker")
_NEEDED_PLAIN = ("volumes", "band", "chart")
SEQUENCE_ROLES = (*_NEEDED_SEQUENCES, "real", *SURFACES)
PLAIN_ROLES = (*_NEEDED_PLAIN, "ed")


@dataclass(frozen=True)
class Result:
    """Holds nothing but the browser, so a reopened scene has its results back. The user may delete any node."""

    browser: Any

    @staticmethod
    def all() -> list["Result"]:
        browsers = Nodes.nodesOfClass("vtkMRMLSequenceBrowserNode")
        return [Result(browser) for browser in browsers if browser.GetAttribute(SceneFormat.VERSION_ATTRIBUTE)]

    @staticmethod
    def readable() -> list["Result"]:
        """Those of another format are left alone."""
        return [each for each in Result.all() if SceneFormat.versionOf(each.browser) == SceneFormat.VERSION]

    @staticmethod
    def owning(node: Any) -> "Result | None":
        return next((each for each in Result.all() if node is each.browser or node in each.nodes()), None)

    @property
    def summary(self) -> Any:
        return Nodes.stored(self.browser, SceneFormat.SUMMARY_ATTRIBUTE)

    @property
    def job(self) -> Job:
        return self.summary.get("job", "synthesize")

    @property
    def recipe(self) -> Recipe:
        return Recipe(**Nodes.stored(self.browser, SceneFormat.RECIPE_ATTRIBUTE))

    @property
    def edFrame(self) -> int:
        """Among its own frames."""
        return ed_index(self.summary)

    @property
    def givenFrame(self) -> int:
        """The frame that a mask belongs to: ED, unless one stack was given at another phase."""
        return self.summary.get("input_frame") or self.edFrame

    @property
    def liveChoices(self) -> tuple[str, ...]:
        """The fields of Choices that change it as it plays."""
        if self.recipe.paired:
            return ()
        if self.job != "synthesize":
            return ("discard",)
        return ("ef",) if self.givenFrame else ("ef", "weaken")

    @property
    def segments(self) -> tuple[Segments | None, dict[str, Source]]:
        """With the engine's `motion_source` and its like. A result of format 1 has none."""
        segments, sources = Nodes.stored(self.browser, SceneFormat.SEGMENTS_ATTRIBUTE, (None, {}))
        return segments, sources

    @property
    def details(self) -> dict[str, Any]:
        """Fields of the engine's result: `curves`, `wall` and the like. Its `ed` has no voxels."""
        return dict(Nodes.stored(self.browser, SceneFormat.DETAILS_ATTRIBUTE, {}))

    @property
    def sourceInstanceUIDs(self) -> list[str]:
        return str(self.browser.GetAttribute(SceneFormat.SOURCE_UIDS_ATTRIBUTE) or "").split()

    def node(self, role: str) -> Any:
        """One of its own; or its "input", "es" or "mask", or the "draft" of a mask that is being corrected."""
        return self.browser.GetNodeReference(f"PhaseFlow.{role}")

    def setNode(self, role: str, node: Any) -> None:
        self.browser.SetNodeReferenceID(f"PhaseFlow.{role}", node.GetID() if node else None)

    def proxy(self, role: str) -> Any:
        sequence = self.node(role)
        return self.browser.GetProxyNode(sequence) if sequence else None

    def display(self, role: str) -> Any:
        proxy = self.proxy(role)
        return proxy.GetDisplayNode() if proxy else None

    def isWhole(self) -> bool:
        return None not in (*map(self.proxy, _NEEDED_SEQUENCES), *map(self.node, _NEEDED_PLAIN))

    def nodes(self) -> list[Any]:
        chart = self.node("chart")
        nodes = [
            *map(self.proxy, SEQUENCE_ROLES),
            *map(self.node, SEQUENCE_ROLES + PLAIN_ROLES),
            *(Chart.seriesOf(chart) if chart else ()),
        ]
        return [node for node in nodes if node is not None]

    def folder(self) -> int:
        """Its item in the subject hierarchy, or 0."""
        hierarchy = Application.scene().GetSubjectHierarchyNode()
        items = filter(None, map(hierarchy.GetItemByDataNode, self.nodes()))
        parents = map(hierarchy.GetItemParent, items)
        return next((parent for parent in parents if hierarchy.GetItemLevel(parent) == "Folder"), 0)

    def remove(self) -> None:
        folder = self.folder()
        self.browser.SetPlaybackActive(False)
        Nodes.removeNodes([self.browser, *self.nodes()])
        Nodes.removeIfEmpty(folder)

    def requireWhole(self) -> None:
        if not self.isWhole():
            raise Failure("Part of this result has been deleted from the scene; make it again.")

    def edLabels(self) -> Stack:
        return self.labels(self.edFrame)

    def framing(self) -> Framing:
        wall = self.details.get("wall")
        return frameHeart(self.edLabels(), towardApex=wall and wall.centres[-1] - wall.centres[0])

    def sliceGrid(self) -> SliceGrid:
        return SliceGrid(*Nodes.stored(self.browser, SceneFormat.GRID_ATTRIBUTE))

    def labels(self, frame: int) -> Stack:
        volume, node = self.node("cine").GetNthDataNode(frame), self.node("segmentation").GetNthDataNode(frame)
        segments = {structure.segmentID: structure.label for structure in STRUCTURES}
        affine = Arrays.affineOf(volume)
        return Stack(labelsOf(node, segments, volume.GetImageData().GetDimensions(), affine), affine)
