"""How a result says where its images came from. Every mark, header line and map of them is derived here."""

from typing import NamedTuple

import numpy as np

from PhaseFlowCore.results.result import Result
from PhaseFlowCore.results.summary import ed_index
from PhaseFlowCore.study.record import Record
from PhaseFlowCore.vocabulary import NOTICES, SYNTHETIC_MARK

ACQUIRED, ABSENT = "ACQUIRED", "NO IMAGE"
"""Two of `Record.tags`."""
MEASURED_MARK = "MEASURED - research only"
SOURCE_MARKS = {
    "measured": MEASURED_MARK,
    "partly predicted": "PARTLY PREDICTED - research only",
    "predicted": SYNTHETIC_MARK,
}
"""The mark on a file that holds one frame's outlines, by what they rest on."""

_TITLES = {"synthesize": "Synthetic heartbeat", "complete": "Completed cine", "measure": "Measured heart"}
_BETWEEN_NOTICE = "The frames between ED and ES are synthetic, and their timing is predicted. For research only."
_GAPS_NOTICE = "Partly measured: where there is no image, the contours are predicted. For research only."
_REPAIRED_NOTICE = "Partly synthetic: the images that are not as acquired are no measurements. For research only."
_USER_NOTICE = "Measured on real images with your own contours; check any others. For research only."


class Origin(NamedTuple):
    """What a whole result rests on."""

    mark: str
    """The badge on its pictures."""
    title: str
    basis: str
    """A phrase on what it was made from."""
    notice: str
    """The summary's `notice`."""
    is_synthetic: bool
    """The summary's `synthetic`, and whether the headers of its NIfTI and NRRD files are marked."""

    @property
    def is_measured(self) -> bool:
        """Return whether nothing in it is predicted."""
        return self.mark == MEASURED_MARK


def origin_of(job: str, record: Record) -> Origin:
    """Describe the result of `job` from its record alone."""
    title, real = _TITLES[job], record.is_real
    if record.synthetic_input:
        return Origin(SYNTHETIC_MARK, title, "the input was itself synthetic", NOTICES["synthetic input"], True)
    if job == "synthesize":
        if (given := np.flatnonzero(record.has_image.any(0))).size > 1:
            return Origin(SYNTHETIC_MARK, title, "motion predicted between ED and ES", _BETWEEN_NOTICE, True)
        stack = "one end-diastolic stack" if 0 in given else "one stack"
        return Origin(SYNTHETIC_MARK, title, f"motion predicted from {stack}", NOTICES[job], True)
    if real.all():
        is_pair, is_resorted = (record["input"] == "es").any(), (record["origin"] == "resorted").any()
        basis = (
            "ED and ES acquired"
            if is_pair
            else "every image acquired" + ", and sorted into one beat" * bool(is_resorted)
        )
        return Origin(
            MEASURED_MARK, title, basis, _USER_NOTICE if record.is_edited.any() else NOTICES["measure"], False
        )
    is_gap = (record["origin"] == "missing") & (image_states(record)[0] == "excluded")
    origins, counts = np.unique(np.where(is_gap, "excluded", record["origin"])[~real], return_counts=True)
    rest = ", ".join(f"{count} {origin}" for origin, count in zip(origins, counts, strict=True))
    basis = f"{real.sum()} of {real.size} images acquired, {rest}"
    if not record.is_synthetic.any():
        return Origin(f"PARTLY {MEASURED_MARK}", title, basis, _GAPS_NOTICE, False)
    notice = NOTICES["complete"] if "filled" in origins else _REPAIRED_NOTICE
    return Origin(f"PARTLY {SYNTHETIC_MARK}", title, basis, notice, True)


def image_states(record: Record) -> tuple[np.ndarray, np.ndarray]:
    """Return what a map shows of each of the (slices, t) images: its state, and one of REASONS or nothing.

    The states are "acquired", "suspect" (kept despite a doubt), "repaired", "excluded" (the input has an image that
    was not used), "missing" and "filled" (synthesized or interpolated).
    """
    is_excluded = ~np.isin(record["excluded"], ("", "absent"))
    states = {
        "repaired": record["origin"] == "repaired",
        "excluded": is_excluded,
        "suspect": record.has_image & (record["suspect"] != ""),
        "acquired": record.is_given,
        "missing": record["origin"] == "missing",
    }
    reasons = np.where(is_excluded, record["excluded"], record["suspect"])
    return np.select(list(states.values()), list(states), "filled"), reasons


def key_frames(result: Result) -> dict[str, int]:
    """Return the LV's ED and ES frames, by those names."""
    return {"ED": ed_index(result.summary), "ES": result.summary["es_frame"]}
