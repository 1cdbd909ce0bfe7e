"""The words by which pictures tell what was made from what was acquired."""

from typing import NamedTuple

from PhaseFlowCore.figures.summary import ed_index
from PhaseFlowCore.results.result import Result
from PhaseFlowCore.vocabulary import SYNTHETIC_MARK

ACQUIRED, ABSENT = "ACQUIRED", "NO IMAGE"
MEASURED_MARK = "MEASURED - research only"
_MADE = {"synthesize": "PREDICTED", "complete": "FILLED", "measure": ABSENT}


class Origin(NamedTuple):
    mark: str
    title: str
    basis: str
    """What it was made from."""

    @property
    def is_made(self) -> bool:
        return self.mark != MEASURED_MARK


def origin_of(result: Result) -> Origin:
    real = result.is_real
    title = {"synthesize": "Synthetic heartbeat", "complete": "Completed cine", "measure": "Measured heart"}[result.job]
    if result.summary.get("input_synthetic"):
        return Origin(SYNTHETIC_MARK, title, "the input was itself synthetic")
    if result.job == "synthesize":
        stacks = "ED and ES" if real.all(0).sum() > 1 else f"one {'end-diastolic ' * bool(real[:, 0].any())}stack"
        return Origin(SYNTHETIC_MARK, title, f"motion predicted from {stacks}")
    if result.job == "complete" and not real.all():
        return Origin(
            f"PARTLY {SYNTHETIC_MARK}", title, f"{real.sum()} of {real.size} images acquired, the rest filled"
        )
    if not real.all():
        return Origin(MEASURED_MARK, title, f"{real.sum()} of {real.size} images acquired, none made")
    return Origin(MEASURED_MARK, title, "every image acquired" if result.curves.is_timed else "ED and ES acquired")


def image_tags(result: Result, slice_index: int) -> list[str]:
    """One for each frame."""
    own = result.is_real if result.acquired is None else result.acquired
    if result.summary.get("input_synthetic"):
        return [ABSENT if result.job == "measure" and not is_own else "SYNTHETIC" for is_own in own[slice_index]]
    return [ACQUIRED if is_own else _MADE[result.job] for is_own in own[slice_index]]


def key_frames(result: Result) -> dict[str, int]:
    return {"ED": ed_index(result.summary), "ES": result.summary["es_frame"]}
