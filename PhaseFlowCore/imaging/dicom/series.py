"""The studies and series that images really belong to, whatever anonymisers and exports made of their UIDs."""

import re
from collections import Counter
from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from PhaseFlowCore.imaging.dicom.grouping import are_parallel, cluster, distance, group, places_of
from PhaseFlowCore.imaging.dicom.planes import SAME_PLACE_MM, Plane
from PhaseFlowCore.imaging.dicom.triggers import step_of, trigger_times

UNKNOWN_STUDY = "unknown"
_FEWEST_PIECES = 3


def with_true_studies(planes: list[Plane]) -> list[Plane]:
    """Some anonymisers give each file or series a study UID of its own. The rest of the header then tells the study.

    Where not even a frame of reference does, the study's UID starts with UNKNOWN_STUDY.
    """
    pieces = [study for study in group(planes, lambda plane: plane.study_uid) if _is_one_slice(study)]
    if len(pieces) < _FEWEST_PIECES:
        return planes
    shared = Counter(item for piece in pieces for item in enumerate(piece[0].visit))

    def study_of(plane: Plane) -> str:
        frame, *rest = (value if shared[index, value] > 1 else "" for index, value in enumerate(plane.visit))
        return "/".join([frame or UNKNOWN_STUDY, *rest])

    scattered = {piece[0].study_uid for piece in pieces}
    return [replace(plane, study_uid=study_of(plane)) if plane.study_uid in scattered else plane for plane in planes]


def find_series(planes: list[Plane]) -> list[list[Plane]]:
    """Sets of parallel images that were acquired as one."""
    files_in_series = Counter(plane.series_uid for plane in planes)

    def key(plane: Plane) -> Hashable:
        # Some anonymisers give every file a series UID of its own.
        uid = plane.series_uid if files_in_series[plane.series_uid] > 1 else ""
        return protocol_of(plane), uid, plane.series_number, plane.description

    found = []
    for alike in group(planes, protocol_of):
        for parallel in cluster(alike, are_parallel):
            series = group(parallel, key)
            stills = [one for one in series if len(places_of(one)) == len(one)]
            if len(stills) > 1 and _are_phases(pooled := [plane for one in stills for plane in one]):
                series = [one for one in series if one not in stills] + [_numbered_by_series(pooled)]
            found += series
    return found


def protocol_of(plane: Plane) -> Hashable:
    """Equal for the series of one scan, whose names may count slices or phases."""
    name = re.sub(r"[\d\s._%-]+", "", plane.description)
    return plane.study_uid, name, plane.image_type, plane.contrast, plane.is_stress


def _is_one_slice(planes: list[Plane]) -> bool:
    return all(are_parallel(planes[0], plane) and distance(planes[0], plane) < SAME_PLACE_MM for plane in planes)


def _are_phases(planes: list[Plane]) -> bool:
    """Whether series of one image a slice are the phases of one cine, as opposed to repeats of a still scan."""
    places = places_of(planes)
    return 2 * sum(map(_is_beat, places)) > len(places)


def _is_beat(place: list[Plane]) -> bool:
    times = np.unique(trigger_times(place))
    is_stated = place[0].stated_phases > 1 or len({plane.order[0] for plane in place}) > 1
    if len(place) < (2 if is_stated else _FEWEST_PIECES):
        return False
    if len(times) > 1 and (is_stated or (len(times) >= _FEWEST_PIECES and step_of(times, sparse=True))):
        return True
    # With no usable trigger times: a slice's phases are acquired together, and repeats of it are not.
    is_one_acquisition = len({plane.acquired[0] for plane in place}) == 1 and bool(place[0].acquired[0])
    return len({plane.order[0] for plane in place}) == len(place) or (
        len(place) > _FEWEST_PIECES and is_one_acquisition
    )


def _numbered_by_series(planes: list[Plane]) -> list[Plane]:
    """As one acquisition, in which the series' numbers count the phases unless the headers do."""
    if len({plane.order[0] for plane in planes}) > 1:
        return planes
    first = min(plane.series_number or 0 for plane in planes)
    return [replace(plane, order=((plane.series_number or 0) - first + 1, *plane.order[1:])) for plane in planes]
