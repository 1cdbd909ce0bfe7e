"""One result in the scene: a sequence browser, and the nodes that it refers to by role."""

from dataclasses import dataclass
from typing import Any

from PhaseFlowCore.imaging.stack import Stack
from PhaseFlowCore.notices import Notice
from PhaseFlowCore.options import Job
from PhaseFlowCore.results.summary import ed_index
from PhaseFlowSlicerLib import Application, Arrays, Nodes, SceneFormat
from PhaseFlowSlicerLib.Choices import Recipe, appliesTo
from PhaseFlowSlicerLib.Display.ShortAxis import Framing, SliceGrid, frameHeart
from PhaseFlowSlicerLib.Failure import Failure
from PhaseFlowSlicerLib.Output import Chart
from PhaseFlowSlicerLib.Output.Details import EngineResult, outlineOf
from PhaseFlowSlicerLib.Output.Segments import STRUCTURES, labelsOf
from PhaseFlowSlicerLib.Output.Surfaces import SURFACES

_NEEDED_SEQUENCES = ("cine", "segmentation", "displacement", "marker")
_NEEDED_PLAIN = ("volumes", "band", "chart")
FILLED_ROLES = (*_NEEDED_SEQUENCES, "real", *SURFACES)
"""The sequences that each run fills."""
SEQUENCE_ROLES = (*FILLED_ROLES, "longAxis")
PLAIN_ROLES = (*_NEEDED_PLAIN, "draft")


@dataclass(frozen=True)
class Result:
    """Holds nothing but the browser, so a reopened scene has its results back. The user may delete any node."""

    browser: Any

    @staticmethod
    def all() -> list["Result"]:
        """Return the scene's results, of any format."""
        browsers = Nodes.nodesOfClass("vtkMRMLSequenceBrowserNode")
        return [Result(browser) for browser in browsers if browser.GetAttribute(SceneFormat.VERSION_ATTRIBUTE)]

    @staticmethod
    def readable() -> list["Result"]:
        """Those of another format are left alone."""
        return [each for each in Result.all() if SceneFormat.versionOf(each.browser) == SceneFormat.VERSION]

    @staticmethod
    def owning(node: Any) -> "Result | None":
        """Return the result that a node is part of, or None."""
        return next((each for each in Result.all() if node is each.browser or node in each.nodes()), None)

    @property
    def summary(self) -> Any:
        """A copy of the engine's summary."""
        return Nodes.stored(self.browser, SceneFormat.SUMMARY_ATTRIBUTE)

    @property
    def job(self) -> Job:
        """The job that made it."""
        return self.outline.summary["job"]

    @property
    def recipe(self) -> Recipe:
        """The choices that made it."""
        return Recipe(**Nodes.stored(self.browser, SceneFormat.RECIPE_ATTRIBUTE))

    @property
    def edFrame(self) -> int:
        """Among its own frames."""
        return ed_index(self.outline.summary)

    @property
    def givenFrame(self) -> int:
        """The frame that a mask belongs to: ED, unless one stack was given at another phase."""
        return self.outline.summary["input_frame"] or self.edFrame

    @property
    def liveChoices(self) -> tuple[str, ...]:
        """The fields of Choices that change it as it plays."""
        if self.recipe.paired:
            names: tuple[str, ...] = ()
        elif self.job == "synthesize":
            names = ("ef",) if self.givenFrame else ("ef", "weaken")
        else:
            names = ("discard", "keep", "repair", "edFrame", "esFrame")
        return tuple(name for name in (*names, "appearance") if appliesTo(self.job, name))

    @property
    def mask(self) -> Stack | None:
        """The mask that it was made with. An earlier release kept that only as the labels of the given frame."""
        if stored := Nodes.stored(self.browser, SceneFormat.MASK_ATTRIBUTE):
            notices = tuple(Notice(*each) for each in stored["notices"])
            return Stack(Nodes.unpacked(stored["voxels"]), stored["affine"], notices=notices)
        return self.labels(self.givenFrame) if self.recipe.masked else None

    def setMask(self, mask: Stack | None) -> None:
        """Keep the mask that it was made with."""
        stored = mask and {
            "voxels": Nodes.packed(mask.voxels),
            "affine": mask.affine,
            "notices": [(notice.code, notice.message) for notice in mask.notices],
        }
        Nodes.store(self.browser, SceneFormat.MASK_ATTRIBUTE, stored)

    @property
    def outline(self) -> EngineResult:
        """The engine's result without its images, labels and motion. `ReadingBack.beatOf` adds those."""
        names = SceneFormat.SUMMARY_ATTRIBUTE, SceneFormat.DETAILS_ATTRIBUTE
        return outlineOf(*map(self.browser.GetAttribute, names))

    @property
    def sourceInstanceUIDs(self) -> dict[str, list[str]]:
        """Those of the DICOM images that it was made from, by the names in the record's field `input`."""
        return dict(Nodes.stored(self.browser, SceneFormat.SOURCE_UIDS_ATTRIBUTE, {}))

    def node(self, role: str) -> Any:
        """One of its own; or its "input", "es" or "mask"."""
        return self.browser.GetNodeReference(f"PhaseFlow.{role}")

    def setNode(self, role: str, node: Any) -> None:
        """Refer to a node, or for None to none, in a role."""
        self.browser.SetNodeReferenceID(f"PhaseFlow.{role}", node.GetID() if node else None)

    def proxy(self, role: str) -> Any:
        """Return the node that shows the current frame of one of its sequences, or None."""
        sequence = self.node(role)
        return self.browser.GetProxyNode(sequence) if sequence else None

    def display(self, role: str) -> Any:
        """Return the display node of one of its proxies, or None."""
        proxy = self.proxy(role)
        return proxy.GetDisplayNode() if proxy else None

    def isWhole(self) -> bool:
        """Return whether the scene still has every node that it needs."""
        return None not in (*map(self.proxy, _NEEDED_SEQUENCES), *map(self.node, _NEEDED_PLAIN))

    def nodes(self) -> list[Any]:
        """Return its own nodes, without the browser."""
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
        """Delete it from the scene."""
        folder = self.folder()
        self.browser.SetPlaybackActive(False)
        Nodes.removeNodes([self.browser, *self.nodes()])
        Nodes.removeIfEmpty(folder)

    def requireWhole(self) -> None:
        """Raise Failure if the user has deleted a node that it needs."""
        if not self.isWhole():
            raise Failure("Part of this result has been deleted from the scene; make it again.")

    def edLabels(self) -> Stack:
        """Return the labels of its ED frame."""
        return self.labels(self.edFrame)

    def framing(self) -> Framing:
        """Return where the views should look to show its heart."""
        wall = self.outline.wall
        return frameHeart(self.edLabels(), towardApex=wall.centres[-1] - wall.centres[0] if wall else None)

    def sliceGrid(self) -> SliceGrid:
        """Return where its slices lie, as the engine numbered them."""
        return SliceGrid.of(self.outline.ed)

    def labels(self, frame: int) -> Stack:
        """Return one frame's labels on the grid of its volume node."""
        volume, node = self.node("cine").GetNthDataNode(frame), self.node("segmentation").GetNthDataNode(frame)
        segments = {structure.segmentID: structure.label for structure in STRUCTURES}
        affine = Arrays.affineOf(volume)
        return Stack(labelsOf(node, segments, volume.GetImageData().GetDimensions(), affine), affine)
