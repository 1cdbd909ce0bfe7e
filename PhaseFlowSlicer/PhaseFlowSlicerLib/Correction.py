"""Drawing in Segment Editor, on any frame of a result.

Slicer makes a sequence's proxy anew at each frame, so the user draws on a draft. It follows the frame that is shown,
and each change of it becomes a step of the result's edits at once. It holds nothing that those do not.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import slicer
import vtk

from PhaseFlowCore.study.edits import without_erased_holes
from PhaseFlowSlicerLib import Application, Edits, Nodes
from PhaseFlowSlicerLib.Display import Overlays, Views
from PhaseFlowSlicerLib.Output.Building import gatherInFolder
from PhaseFlowSlicerLib.Output.Result import Result
from PhaseFlowSlicerLib.Output.Segments import STRUCTURES, fillSegmentation, labelsOf, makeSegmentation


class Correction(slicer.util.VTKObservationMixin):
    """One round through Segment Editor."""

    def __init__(self, result: Result, onEdited: Callable[[], None]) -> None:
        """Open Segment Editor on the frame that is shown. `onEdited` is called soon after each change."""
        super().__init__()
        result.requireWhole()
        self.result, self._onEdited, self._isDrawnOn, self._isFollowing = result, onEdited, False, False
        self._frame = result.browser.GetSelectedItemNumber()
        self._labels = Edits.labelsNow(result, self._frame)
        """(slices, ...): what the draft held before any change that is yet to be taken."""
        self._earlier: list[np.ndarray] = []
        """What it held before each of the steps that Segment Editor can undo."""
        self.draft = Application.scene().AddNode(makeSegmentation(*self._inSpace(self._labels)))
        self.draft.SetName("Contours being corrected")
        self.draft.CreateDefaultDisplayNodes()
        self.draft.GetDisplayNode().SetOpacity2DFill(0.15)
        result.setNode("draft", self.draft)
        gatherInFolder(result)
        Overlays.confine(result)
        Overlays.showContours(result, False)  # they are smoothed, and would lag behind the brush
        self._layout = Views.layout()
        Views.setLayout("plain")  # Segment Editor needs a wide panel
        Application.editSegmentation(self.draft, result.proxy("cine"))
        for event in ("SourceRepresentationModified", "SegmentModified", "SegmentRemoved"):
            self.addObserver(self.draft, getattr(slicer.vtkSegmentation, event), self._onDrawn)
        self.addObserver(result.browser, vtk.vtkCommand.ModifiedEvent, self.follow)

    def isOpen(self) -> bool:
        """Return whether it has neither ended nor lost a node that it needs."""
        return Nodes.isInScene(self.draft) and Nodes.isInScene(self.result.browser) and self.result.isWhole()

    def end(self) -> None:
        """Take the last change, remove the draft, and bring the layout back."""
        self.follow()
        self.removeObservers()
        if Nodes.isInScene(self.result.browser):
            removeDraft(self.result)
        if self._layout and not Application.scene().IsClosing():
            Views.setLayout(self._layout)

    def follow(self, *_event: Any) -> None:
        """Take any change of the draft, and give it the labels of the frame that is shown now."""
        if self._isFollowing or Application.scene().IsBatchProcessing() or not self.isOpen():
            return
        self._isFollowing = True
        try:
            if self._isDrawnOn:
                self._take()
            frame = self.result.browser.GetSelectedItemNumber()
            labels = Edits.labelsNow(self.result, frame)
            if frame != self._frame or not np.array_equal(labels, self._labels):
                self._frame, self._earlier = frame, []
                self._show(labels)
                Application.clearEditorHistory(self.draft)  # its undo would bring back another frame's labels
        finally:
            self._isFollowing = self._isDrawnOn = False

    def _onDrawn(self, *_event: Any) -> None:
        if not (self._isFollowing or self._isDrawnOn):  # one stroke changes several segments, one after another
            self._isDrawnOn = True
            Application.soon(self.follow)

    def _take(self) -> None:
        segments = {structure.segmentID: structure.label for structure in STRUCTURES}
        if not all(map(self.draft.GetSegmentation().GetSegment, segments)):  # a deleted segment comes back
            self._show(self._labels)
            return
        ed = self.result.outline.ed
        drawn = np.moveaxis(labelsOf(self.draft, segments, ed.voxels.shape, ed.affine), ed.slice_axis, 0)
        if np.array_equal(drawn, self._labels):
            return
        if self._earlier and np.array_equal(drawn, self._earlier[-1]):
            Edits.undo(self.result)
            self._labels = self._earlier.pop()
        else:
            labels = np.stack(list(map(without_erased_holes, drawn, self._labels)))
            Edits.add(self.result, self._frame, self._labels, labels)
            self._earlier += [] if np.array_equal(labels, self._labels) else [self._labels]
            self._labels = labels
            if not np.array_equal(labels, drawn):
                self._show(labels)
        Application.soon(self._onEdited)

    def _show(self, labels: np.ndarray) -> None:
        self._labels = labels
        fillSegmentation(self.draft, *self._inSpace(labels))

    def _inSpace(self, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        ed = self.result.outline.ed
        return np.moveaxis(labels, 0, ed.slice_axis), ed.affine


def removeDraft(result: Result) -> None:
    """Remove a result's draft, as a scene that was saved during a correction has one, and show its contours again."""
    if draft := result.node("draft"):
        Application.takeOutOfEditor(draft)
        Nodes.removeNodes([draft])
        Overlays.showContours(result, True)
