"""What the user may ask of one run. No torch, so that bad options are refused at once."""

from dataclasses import asdict, dataclass, fields
from numbers import Integral, Real
from typing import Any, Literal

from PhaseFlowCore import selections
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.limits import HEART_RATE_RANGE, MAX_FRAMES
from PhaseFlowCore.vocabulary import GROUPS

DEFAULT_FRAMES = 30
ASSUMED_HEART_RATE = 60.0
FRAME_RANGE = (2, MAX_FRAMES)
EF_RANGE = (1, 95)
SEED_RANGE = (0, 2**32 - 1)
HEIGHT_RANGE_CM, WEIGHT_RANGE_KG = (30, 260), (1, 400)
DEVICES = ("auto", "cpu", "cuda")

Job = Literal["synthesize", "complete", "measure"]
_FIRST_RELEASED = ("pathology", "ef", "frames", "heart_rate", "ed_frame", "seed")
OPTIONS_OF: dict[Job, tuple[str, ...]] = {
    "synthesize": (*_FIRST_RELEASED, "rv_ef", "phase", "weaken", "delay", "noise", "height", "weight"),
    "complete": ("frames", "heart_rate", "ed_frame", "discard", "covers", "height", "weight"),
    "measure": ("heart_rate", "ed_frame", "discard", "covers", "height", "weight"),
}


@dataclass(frozen=True, kw_only=True)
class Options:
    """None leaves a choice to the input or the model."""

    pathology: str = "auto"
    """"auto", or one of GROUPS, whose usual EFs and timing the beat then takes."""
    ef: float | str | None = None
    """The LV ejection fraction to meet, in percent, or "measured" for a cine's own."""
    frames: int | None = None
    heart_rate: float | None = None
    """Beats a minute."""
    ed_frame: int | None = None
    """A cine's ED frame, counted from 0."""
    seed: int | None = None
    """Draws one plausible beat at random, in place of the likeliest."""
    rv_ef: float | None = None
    phase: float | str | None = None
    """When the one stack was acquired: "es", or a share of the cycle after ED."""
    weaken: str | None = None
    delay: str | None = None
    discard: str | None = None
    """These three are as `selections` reads them."""
    noise: str = "frozen"
    """Or "fresh", which gives each made frame noise of its own."""
    covers: float | None = None
    """The share of the cycle that a cine's frames span."""
    height: float | None = None
    """Centimetres."""
    weight: float | None = None
    """Kilograms."""

    def __post_init__(self) -> None:
        self._set("pathology", _pathology(self.pathology))
        self._set("noise", str(self.noise).strip().lower())
        if self.noise not in ("frozen", "fresh"):
            raise InputError(f"The noise must be frozen or fresh, not {self.noise!r}.")
        for name, description, kind, limits, words in (
            ("ef", "The EF in percent", float, EF_RANGE, {"measured": "measured"}),
            ("rv_ef", "The RV's EF in percent", float, EF_RANGE, {}),
            ("frames", "The number of frames", int, FRAME_RANGE, {}),
            ("heart_rate", "The heart rate in beats a minute", float, HEART_RATE_RANGE, {}),
            ("ed_frame", "The ED frame", int, (0, FRAME_RANGE[1] - 1), {}),
            ("seed", "The seed", int, SEED_RANGE, {}),
            ("phase", "The phase, as a share of the cycle,", float, (0, 1), {"es": "es", "ed": 0.0}),
            ("covers", "The share of the cycle that the cine covers", float, (0.3, 1), {}),
            ("height", "The height in centimetres", float, HEIGHT_RANGE_CM, {}),
            ("weight", "The weight in kilograms", float, WEIGHT_RANGE_KG, {}),
        ):
            if (value := getattr(self, name)) is not None:
                self._set(name, _number(value, description, kind, limits, words))
        for name, read in (
            ("weaken", selections.weakened),
            ("delay", selections.delayed),
            ("discard", selections.discarded),
        ):
            if (value := getattr(self, name)) is not None:
                self._set(name, text := _selection(value))
                read(text)

    def _set(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)

    @property
    def given(self) -> dict[str, Any]:
        """Those that are not at their default."""
        return {field.name: value for field in fields(self) if (value := getattr(self, field.name)) != field.default}

    def record(self) -> dict[str, Any]:
        """As summaries and fingerprints hold them. Later options appear only when given, so old results still match."""
        return {name: value for name, value in asdict(self).items() if name in _FIRST_RELEASED} | self.given


def _number(value: Any, description: str, kind: type, limits: tuple[float, float], words: dict[str, Any]) -> Any:
    if isinstance(value, str) and value.strip().lower() in words:
        return words[value.strip().lower()]
    if not isinstance(value, Integral if kind is int else Real) or not limits[0] <= value <= limits[1]:  # type: ignore[operator]
        noun, others = "a whole number" if kind is int else "a number", "".join(f", or {word}" for word in words)
        raise InputError(f"{description} must be {noun} from {limits[0]} to {limits[1]}{others}, not {value!r}.")
    return kind(value)


def _selection(value: Any) -> str:
    """Text stays as it is. A list of numbers is one selection, and a list of texts is several."""
    if isinstance(value, str) or not hasattr(value, "__iter__"):
        return str(value).strip()
    items = list(value)
    return ("," if all(isinstance(item, Integral) for item in items) else ";").join(map(str, items))


def _pathology(name: str) -> str:
    # ACDC's files call the ARV group "RV".
    known = {"AUTO": "auto", "RV": "ARV"} | {group: group for group in GROUPS}
    if (key := str(name).strip().upper()) not in known:
        raise InputError(f"The pathology must be auto or one of {', '.join(GROUPS)}, not {name!r}.")
    return known[key]
