"""One image's attributes, in classic and enhanced multi-frame files alike."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from pydicom import Dataset
from pydicom.tag import Tag

_FRAME_MACROS = (
    "PlanePositionSequence",
    "PlaneOrientationSequence",
    "PixelMeasuresSequence",
    "PixelValueTransformationSequence",
    "FrameContentSequence",
    "CardiacSynchronizationSequence",
    "MRImageFrameTypeSequence",
    "MREchoSequence",
    "MRModifierSequence",
    "MRImagingModifierSequence",
)


def macros(groups: list[Dataset]) -> list[Dataset]:
    return [item for group in groups for name in _FRAME_MACROS for item in group.get(name) or []]


@dataclass(frozen=True)
class Header:
    """Looks an attribute up from the most specific dataset to the most general. A malformed value counts as absent."""

    datasets: list[Dataset]

    @cached_property
    def _tags(self) -> list[tuple[Dataset, set[int]]]:
        # As plain numbers, which are looked up several times faster.
        return [(dataset, set(map(int, dataset.keys()))) for dataset in self.datasets]

    def value(self, *keywords: str) -> Any:
        tags = [_tag(keyword) for keyword in keywords]
        values = (dataset[tag].value for dataset, present in self._tags for tag in tags if tag in present)
        return next((value for value in values if value is not None and value != ""), None)

    def text(self, *keywords: str) -> str:
        return str(self.value(*keywords) or "").strip()

    def words(self, *keywords: str) -> tuple[str, ...]:
        return tuple(str(word).strip().upper() for word in np.atleast_1d(self.value(*keywords) or []))

    def numbers(self, *keywords: str) -> np.ndarray:
        try:
            numbers = np.array(self.value(*keywords), float).ravel()
        except (ValueError, TypeError, OverflowError):
            return np.empty(0)
        return numbers[np.isfinite(numbers)]

    def number(self, *keywords: str) -> float | None:
        return next(iter(self.numbers(*keywords).tolist()), None)

    def private(self, maker: str, creator: str, group: int, offset: int) -> Any:
        """Anonymisers may keep a private element and drop its creator: it is then in its maker's usual place."""
        dataset = self.datasets[-1]
        try:
            return dataset.get_private_item(group, offset, creator).value
        except KeyError:
            usual = Tag(group, 0x1000 + offset)
            is_orphan = usual in dataset and Tag(group, 0x10) not in dataset
            return dataset[usual].value if is_orphan and self.text("Manufacturer").upper().startswith(maker) else None

    def private_number(self, maker: str, creator: str, group: int, offset: int) -> int | None:
        value = self.private(maker, creator, group, offset)
        # An archive that does not know the element's type passes its bytes on.
        return (
            int.from_bytes(value, "little") if isinstance(value, bytes) else value if isinstance(value, int) else None
        )


@cache
def _tag(keyword: str) -> int:
    return int(Tag(keyword))
