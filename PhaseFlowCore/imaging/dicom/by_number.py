"""Place each image in the cycle by its number, where it has no usable trigger time."""

import numpy as np

from PhaseFlowCore.imaging.dicom.grouping import commonest
from PhaseFlowCore.imaging.dicom.planes import Plane


def number_stride(slices: list[list[Plane]]) -> int:
    """By how much the image number rises from one phase to the next; 0 if it does not."""
    gaps = [np.diff(np.sort([int(plane.order[1]) for plane in planes])) for planes in slices]
    return int(np.gcd.reduce(np.concatenate(gaps).astype(int)))


def place_by_number(slices: list[list[Plane]]) -> tuple[int, list[np.ndarray | None]]:
    """For slices in order of number: the number of frames, and each image's frame. None where that is ambiguous."""
    lengths = [len(planes) for planes in slices]
    stated = commonest(planes[0].stated_phases for planes in slices)
    positions = [np.array([int(plane.order[0]) for plane in planes]) for planes in slices]
    if all((np.diff(own) > 0).all() for own in positions):
        stride = max(int(np.gcd.reduce(np.concatenate([np.diff(own) for own in positions]))), 1)
        first = min(own[0] for own in positions)
        frames = [(own - first) // stride for own in positions]
        count = max(int(own[-1]) for own in frames) + 1
        if count <= max(2 * max(lengths), stated):
            usual = commonest(length for length in lengths if length > 1)
            # Slices numbered from the start without a gap may have fewer phases, or have lost their last.
            is_sure = [own[-1] >= len(own) or len(own) in (1, count) or stated == count for own in frames]
            if 2 * sum(is_sure) > len(slices) or usual == count:
                return count, [own if sure else None for own, sure in zip(frames, is_sure, strict=True)]
    elif (stride := number_stride(slices)) and (placed := _by_image_number(slices, stride, stated)):
        return placed
    count = commonest(length for length in lengths if length > 1)
    return count, [np.arange(count) if length == count else None for length in lengths]


def _has_a_block_each(ranks: list[np.ndarray], count: int) -> bool:
    firsts, lasts = (np.array([own[end] for own in ranks]) // count for end in (0, -1))
    return bool((firsts == lasts).all()) and len(set(firsts)) in (1, len(ranks))


def _by_image_number(slices: list[list[Plane]], stride: int, stated: int) -> tuple[int, list[np.ndarray | None]] | None:
    """Scanners count on from slice to slice, or afresh in each, or through all slices of one phase after another."""
    numbers = [np.array([int(plane.order[1]) for plane in planes]) for planes in slices]
    if not all((np.diff(own) > 0).all() for own in numbers):
        return None
    ranks = [(own - min(1, *(own[0] for own in numbers))) // stride for own in numbers]
    widest = max(ranks, key=np.ptp)
    count, start = int(np.ptp(widest)) + 1, widest[0]
    if stride == 1 and stated > count:
        count, start = stated, 0
    elif any((own[0] - start) // count != (own[-1] - start) // count for own in ranks):
        # No slice has kept both its ends.
        count, start = next((n for n in range(count, 2 * count) if _has_a_block_each(ranks, n)), count), 0
    frames = [(own - start) % count for own in ranks]
    if count > max(3 * max(map(len, slices)), stated) or any((np.diff(own) < 0).any() for own in frames):
        return None

    def is_sure(index: int) -> bool:
        """Else it may have fewer phases, or have lost its last."""
        series, own = slices[index][0].series_uid, frames[index]
        is_followed = any(one[0].series_uid == series and one[0].order[1] > numbers[index][-1] for one in slices)
        return own[-1] >= len(own) or len(own) in (1, count) or slices[index][0].stated_phases == count or is_followed

    placed = [own if is_sure(index) else None for index, own in enumerate(frames)]
    return (count, placed) if 2 * sum(own is not None for own in placed) > len(slices) else None
