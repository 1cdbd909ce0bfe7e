"""A folder of timed LV curves with no images, from which the timing of the beat is learned."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from PhaseFlowCore.cohorts.splits import SPLITS, shuffled_split, stated_split
from PhaseFlowCore.cohorts.tables import plain_heading, read_records
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.assembly import naming
from PhaseFlowCore.imaging.limits import HEART_RATE_RANGE, MAX_FRAMES
from PhaseFlowCore.study.labels import ejection_fraction

_PATIENTS, _AREAS = "patients.csv", "areas.csv"
_FEWEST_FRAMES = 12
# A curve that misses the experts' volumes by more than this was badly labelled.
_MOST_EDV_ERROR, _MOST_EF_ERROR = 0.2, 10


class TimedCurve(NamedTuple):
    """One patient's LV volume over a beat, with the heart rate in beats a minute."""

    name: str
    heart_rate: float
    volumes: np.ndarray
    """(t,) millilitres of LV cavity, evenly spaced over one cycle from the R wave on."""


@dataclass(frozen=True)
class CurveCohort:
    """The curves of one folder, by split."""

    name: str
    splits: Mapping[str, list[TimedCurve]]

    def curves(self, *splits: str) -> list[TimedCurve]:
        """Return the curves of these splits."""
        return [curve for split in dict.fromkeys(splits) for curve in self.splits[split]]


def holds_curves(root: Path) -> bool:
    """Return whether the folder holds curves, and not patients."""
    return (root / _PATIENTS).is_file() and (root / _AREAS).is_file()


def digest_of(curve: TimedCurve) -> str:
    """Return a hash of all that is learned from a curve."""
    return hashlib.sha256(np.append(curve.volumes, curve.heart_rate).tobytes()).hexdigest()[:16]


def read_curves(root: Path, seed: int) -> CurveCohort:
    """Read the curves, and split them by split.json or else by the seed. Badly labelled ones are in no split."""
    areas: dict[str, dict[int, float]] = defaultdict(lambda: defaultdict(float))
    for name, (frame, area) in _rows(root / _AREAS, "frame", "lv_mm2"):
        areas[name][int(frame)] += area
    curves, names = {}, []
    columns = "heart_rate_bpm", "slice_spacing_mm", "edv_ml", "esv_ml"
    for name, (rate, gap_mm, edv, esv) in _rows(root / _PATIENTS, *columns):
        names.append(name)
        volumes = np.array([areas[name][frame] for frame in sorted(areas[name])]) * gap_mm / 1000
        if not (_FEWEST_FRAMES <= len(volumes) <= MAX_FRAMES and HEART_RATE_RANGE[0] <= rate <= HEART_RATE_RANGE[1]):
            continue
        ef_error = abs(ejection_fraction(volumes.max(), volumes.min()) - ejection_fraction(edv, esv))
        if abs(volumes.max() - edv) <= _MOST_EDV_ERROR * edv and ef_error <= _MOST_EF_ERROR and volumes.argmin():
            curves[name] = TimedCurve(name, rate, volumes)
    if not curves:
        raise InputError(f"{root} holds no curve of {_FEWEST_FRAMES} frames or more that agrees with its {_PATIENTS}.")
    split = root / "split.json"
    members = stated_split(split, names) if split.exists() else shuffled_split(names, np.random.default_rng(seed))
    return CurveCohort(root.name, {key: [curves[name] for name in members[key] if name in curves] for key in SPLITS})


def _rows(path: Path, *columns: str) -> Iterator[tuple[str, list[float]]]:
    """Yield each row's patient, and its numbers under `columns`; NaN for an empty cell."""
    with naming(path):
        if (rows := read_records(path, ("patient", *columns))) is None:
            raise InputError(f"it needs the columns patient, {', '.join(columns)}; add them.")
        headings = list(map(plain_heading, columns))
        for line, row in rows:
            try:
                yield row["patient"], [float(row[heading].replace(",", ".") or "nan") for heading in headings]
            except (ValueError, KeyError) as error:
                raise InputError(f"line {line} lacks a number under {' or '.join(columns)}; correct it.") from error
