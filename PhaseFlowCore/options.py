"""What the user may ask of one synthesis. No torch, so that bad options are refused at once."""

from dataclasses import dataclass
from numbers import Integral, Real

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.limits import HEART_RATE_RANGE, MAX_FRAMES
from PhaseFlowCore.vocabulary import GROUPS

DEFAULT_FRAMES = 30
ASSUMED_HEART_RATE = 60.0
FRAME_RANGE = (2, MAX_FRAMES)
EF_RANGE = (1, 95)
SEED_RANGE = (0, 2**32 - 1)
DEVICES = ("auto", "cpu", "cuda")


@dataclass(frozen=True, kw_only=True)
class Options:
    pathology: str = "auto"
    """"auto", or one of GROUPS. It sets the timing of the beat and, unless `ef` is given, its strength."""
    ef: float | None = None
    """LV ejection fraction to meet, in percent. None predicts it."""
    frames: int | None = None
    """None takes a cine's own count, else DEFAULT_FRAMES."""
    heart_rate: float | None = None
    """Beats a minute. None takes the input's, else ASSUMED_HEART_RATE."""
    ed_frame: int | None = None
    """A cine's ED frame, counted from 0. None takes the frame of largest LV volume."""
    seed: int | None = None
    """Draws one plausible beat at random. None gives the single most likely beat."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "pathology", _pathology(self.pathology))
        for name, description, kind, limits in (
            ("ef", "The EF in percent", float, EF_RANGE),
            ("frames", "The number of frames", int, FRAME_RANGE),
            ("heart_rate", "The heart rate in beats a minute", float, HEART_RATE_RANGE),
            ("ed_frame", "The ED frame", int, (0, FRAME_RANGE[1] - 1)),
            ("seed", "The seed", int, SEED_RANGE),
        ):
            value = getattr(self, name)
            if value is None:
                continue
            is_number = isinstance(value, Integral if kind is int else Real)
            if not is_number or not limits[0] <= value <= limits[1]:
                noun = "a whole number" if kind is int else "a number"
                raise InputError(f"{description} must be {noun} from {limits[0]} to {limits[1]}, not {value!r}.")
            object.__setattr__(self, name, kind(value))


def _pathology(name: str) -> str:
    # ACDC's files call the ARV group "RV".
    known = {"AUTO": "auto", "RV": "ARV"} | {group: group for group in GROUPS}
    if (key := str(name).strip().upper()) not in known:
        raise InputError(f"The pathology must be auto or one of {', '.join(GROUPS)}, not {name!r}.")
    return known[key]
