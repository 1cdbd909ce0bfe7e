"""The images that the user has discarded. They are named by the input's frames, and clicked on by the result's."""

from collections.abc import Sequence

import numpy as np

from PhaseFlowCore import selections
from PhaseFlowCore.figures.headlines import spans


class Discards:
    def __init__(self, text: str | None, sourceFrames: Sequence[int | None]) -> None:
        """`text` is as --discard takes it. `sourceFrames` has the input's frame, if any, for each of the result's."""
        self._sources = sourceFrames
        self._all = {frame for frame in sourceFrames if frame is not None}
        self._named: dict[int, set[int] | None] = {}
        """By slice: its frames, or None for all."""
        for slices, frames in selections.discarded(text) if text else ():
            for number in slices:
                earlier = self._named.get(number, set())
                self._named[number] = None if frames is None or earlier is None else earlier | set(frames)

    @property
    def isSorted(self) -> bool:
        """The result's frames are none of the input's, as those of a cine without an ECG."""
        return not self._all

    def holds(self, number: int, frame: int) -> bool:
        frames = self._named.get(number, set())
        if frames is None:
            return self.isSorted or self._sources[frame] is not None
        return self._sources[frame] in frames

    def table(self, slices: int) -> np.ndarray:
        """(slices, t) bool."""
        return np.array([[self.holds(row, frame) for frame in range(len(self._sources))] for row in range(slices)])

    def toggled(self, number: int, frame: int | None) -> str | None:
        """The text with this image, or for None this slice, added or taken back."""
        named, frames = dict(self._named), self._named.get(number, set())
        if frame is None:
            named[number] = set() if frames is None else None
        elif (source := self._sources[frame]) is not None:
            named[number] = (self._all if frames is None else frames) ^ {source}
        parts = (f"{row}:{spans(own)}" if own else str(row) for row, own in sorted(named.items()) if own != set())
        return "; ".join(parts) or None
