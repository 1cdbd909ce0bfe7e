"""Images that the user has named: to exclude, to repair or to keep. They count as in the input."""

from collections.abc import Iterable

import numpy as np

from PhaseFlowCore.notices import spans
from PhaseFlowCore.options import selected_images
from PhaseFlowCore.study.record import Record


class Selection:
    """A choice such as "3; 5:10-12", read against the record of the result that is shown."""

    def __init__(self, text: str | None, record: Record) -> None:
        self._frames = record.input_frames
        self._all = set(self._frames[self._frames >= 0].tolist())
        self.named: dict[int, set[int] | None] = {}
        """By slice: its frames, or None for all."""
        for slices, frames in selected_images(text) if text else ():
            for number in slices:
                earlier = self.named.get(number, set())
                self.named[number] = None if frames is None or earlier is None else earlier | set(frames)

    def table(self) -> np.ndarray:
        """Return which of the result's (slices, t) images are named."""
        return np.array([np.isin(row, list(self._framesOf(number))) for number, row in enumerate(self._frames)])

    def holds(self, number: int, frames: Iterable[int]) -> bool:
        """Return whether all these frames of a slice are named."""
        return self._framesOf(number) >= set(frames)

    def adding(self, images: Iterable[tuple[int, Iterable[int]]]) -> str | None:
        """Return the text with these slices' frames added."""
        named = dict(self.named)
        for number, frames in images:
            earlier = named.get(number, set())
            named[number] = None if earlier is None else earlier | set(frames)
        return _text(named)

    def toggled(self, number: int, column: int | None) -> str | None:
        """Return the text with the image in this column of the result, or for None the slice, added or taken back."""
        if column is None:
            return _text(self.named | {number: set() if self.named.get(number, set()) is None else None})
        frame = int(self._frames[number, column])
        return _text(self.named | ({number: self._framesOf(number) ^ {frame}} if frame >= 0 else {}))

    def without(self, number: int) -> str | None:
        """Return the text without this slice."""
        return _text(self.named | {number: set()})

    def _framesOf(self, number: int) -> set[int]:
        frames = self.named.get(number, set())
        return self._all if frames is None else frames


def _text(named: dict[int, set[int] | None]) -> str | None:
    parts = (f"{row}:{spans(own)}" if own else str(row) for row, own in sorted(named.items()) if own != set())
    return "; ".join(parts) or None
