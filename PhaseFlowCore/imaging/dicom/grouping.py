"""Sort things into groups, and tell whether two images lie in one place."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

import numpy as np

from PhaseFlowCore.imaging.dicom.planes import SAME_PLACE_MM, Plane

_PARALLEL = np.cos(np.radians(2))

T = TypeVar("T")


def group(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def cluster(items: Iterable[T], match: Callable[[T, T], bool]) -> list[list[T]]:
    clusters: list[list[T]] = []
    for item in items:
        if found := next((one for one in clusters if match(one[0], item)), None):
            found.append(item)
        else:
            clusters.append([item])
    return clusters


def commonest(counts: Iterable[int]) -> int:
    """Of two equally common, the larger."""
    votes = Counter(counts)
    return max(votes, key=lambda count: (votes[count], count))


def are_parallel(a: Plane, b: Plane) -> bool:
    return bool(abs(a.normal @ b.normal) > _PARALLEL)


def distance(a: Plane, b: Plane) -> float:
    return abs(float((a.centre - b.centre) @ a.normal))


def places_of(parallel: Iterable[Plane]) -> list[list[Plane]]:
    return cluster(parallel, lambda a, b: distance(a, b) < SAME_PLACE_MM)
