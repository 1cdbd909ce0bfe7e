"""What a user may ask of one run. It needs no torch, so that a bad option is refused at once.

Each option is declared once, as a field of `Options`. Its flag, keyword, manifest column and Slicer choice follow.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple

import numpy as np

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.limits import HEART_RATE_RANGE, MAX_AXIS_LENGTH, MAX_FRAMES
from PhaseFlowCore.vocabulary import GROUPS, SEGMENT_NAMES, TERRITORIES, WALLS

DEFAULT_FRAMES = 30
ASSUMED_HEART_RATE = 60.0
MOST_DELAY_MS = 400
DEVICES = ("auto", "cpu", "cuda")

Job = Literal["synthesize", "complete", "measure"]
JOBS: tuple[Job, ...] = ("synthesize", "complete", "measure")

_SYNTHESIZE, _OF_CINES = JOBS[:1], JOBS[1:]
_DECIMAL = r"(\d*[.,]?\d+)"
_LONGEST_LABEL = 200
_YES, _NO = ("true", "yes", "y"), ("false", "no", "n")


class Region(NamedTuple):
    """AHA segments, and what is simulated in them."""

    segments: tuple[int, ...]
    amount: float
    """The fraction of their motion that is lost, or the milliseconds by which they are late."""


class Images(NamedTuple):
    """Images of a cine, counted from 0."""

    slices: tuple[int, ...]
    frames: tuple[int, ...] | None
    """None stands for all."""


def weakened(text: str) -> list[Region]:
    """Parse segments with the fraction of their motion to lose, such as "LAD:0.7;12"."""
    regions = []
    for segments, fraction in _parts(text):
        number = re.fullmatch(rf"{_DECIMAL} *(%?)", "1" if fraction is None else fraction)
        if not number or not 0 <= (amount := _decimal(number[1]) / (100 if number[2] else 1)) <= 1:
            raise InputError(f"The fraction of motion to lose must be from 0 to 1, as in LAD:0.7, not {fraction!r}.")
        regions.append(Region(_segments(segments), amount))
    return regions


def delayed(text: str) -> list[Region]:
    """Parse segments with their delay in milliseconds, such as "LCX:120"."""
    regions = []
    for segments, delay in _parts(text):
        number = re.fullmatch(rf"{_DECIMAL} *(?:ms)?", delay or "", re.IGNORECASE)
        if not number or not (1 <= (amount := _decimal(number[1])) <= MOST_DELAY_MS or amount == 0):
            raise InputError(
                f"A delay needs segments and 1 to {MOST_DELAY_MS} milliseconds, as in LCX:120, not {text!r}."
            )
        regions.append(Region(_segments(segments), amount))
    return regions


def selected_images(text: str) -> list[Images]:
    """Parse a selection of images such as "3,4;5:10-12"."""
    try:
        return [
            Images(_numbers(slices), None if frames is None else _numbers(frames)) for slices, frames in _parts(text)
        ]
    except ValueError as error:
        raise InputError(
            f"Images are named as SLICES or SLICES:FRAMES, counted from 0, as in 3,4 or 5:10-12, not {text!r}."
        ) from error


def _parts(text: str) -> Iterator[tuple[str, str | None]]:
    for part in text.strip("; ").split(";"):
        names, colon, detail = part.partition(":")
        yield names.strip(), detail.strip() if colon else None


def _segments(text: str) -> tuple[int, ...]:
    known, segments = TERRITORIES | WALLS, set[int]()
    try:
        for name in _items(text):
            segments.update(known.get(name.upper()) or _numbers(name))
        if not segments <= set(range(1, len(SEGMENT_NAMES) + 1)):
            raise ValueError
    except ValueError as error:
        raise InputError(
            f"Segments are AHA numbers from 1 to 16, a territory ({', '.join(TERRITORIES)}) or a wall such as lateral, "
            f"not {text!r}."
        ) from error
    return tuple(sorted(segments))


def _items(text: str) -> list[str]:
    return re.split(r"\s*[,+]\s*|\s+", re.sub(r"\s*[-\u2013]\s*", "-", text))


def _numbers(text: str) -> tuple[int, ...]:
    numbers: list[int] = []
    for item in _items(text):
        # pandas writes 5 as 5.0 in a column that has empty cells.
        span = re.fullmatch(r"(\d+)(?:\.0|-(\d+))?", item)
        if not span or not int(span[1]) <= int(span[2] or span[1]) <= MAX_AXIS_LENGTH:
            raise ValueError(item)
        numbers += range(int(span[1]), int(span[2] or span[1]) + 1)
    return tuple(numbers)


def _decimal(text: str) -> float:
    return float(text.replace(",", "."))


@dataclass(frozen=True)
class Declaration:
    """What every interface needs to know of one option."""

    jobs: tuple[Job, ...]
    placeholder: str | None
    """What stands for its value in the command's help. It is None for a switch, which takes no value."""
    about: str
    noun: str = ""
    """How an error message begins."""
    limits: tuple[float, float] | None = None
    """The range of a number. It must be whole if both limits are."""
    unit: str = ""
    words: Mapping[str, Any] = field(default_factory=dict)
    """The words that it takes, in lower case, and the value of each."""
    selection: Callable[[str], object] | None = None
    """Parse a selection of segments or images. Such an option may be repeated."""

    def checked(self, value: Any) -> Any:
        """Return the value in its standard form, or raise InputError."""
        if self.placeholder is None and isinstance(value, bool | np.bool_):
            return bool(value) or None
        if (word := str(value).strip().lower()) in self.words:
            return self.words[word]
        if self.selection:
            self.selection(text := _selection_text(value))
            return text
        if self.limits:
            (low, high), is_whole = self.limits, all(isinstance(limit, int) for limit in self.limits)
            if isinstance(value, Integral if is_whole else Real) and low <= value <= high:  # type: ignore[operator]
                return int(value) if is_whole else float(value)  # type: ignore[call-overload]
            number = f"a {'whole ' * is_whole}number from {low:.10g} to {high:.10g}"
            raise InputError(f"{self.noun} must be {', or '.join([number, *self.words])}, not {value!r}.")
        if self.words:
            raise InputError(
                f"{self.noun} must be one of {', '.join(dict.fromkeys(self.words.values()))}, not {value!r}."
            )
        if len(text := " ".join(re.sub(r"[\x00-\x1f]", " ", str(value)).split())) > _LONGEST_LABEL:
            raise InputError(f"{self.noun} is over {_LONGEST_LABEL} characters long; shorten it.")
        return text or None


def _selection_text(value: Any) -> str:
    """Text stays as it is. A list of numbers is one selection, and a list of texts is several."""
    if isinstance(value, str) or not hasattr(value, "__iter__"):
        return str(value).strip()
    items = list(value)
    return ("," if all(isinstance(item, Integral) for item in items) else ";").join(map(str, items))


def _option(jobs: tuple[Job, ...], placeholder: str | None, about: str, default: Any = None, **how: Any) -> Any:
    return field(default=default, metadata={"declaration": Declaration(jobs, placeholder, about, **how)})


def _words(*words: str) -> dict[str, str]:
    return {word.lower(): word for word in words}


@dataclass(frozen=True, kw_only=True)
class Options:
    """The options of one run. None leaves a choice to the input or the model."""

    phase: float | str | None = _option(
        _SYNTHESIZE,
        "WHEN",
        "When the one stack was acquired: es, or a fraction of the cycle after ED. By default its trigger time tells, "
        "or else it is ED.",
        noun="The phase, as a fraction of the cycle,",
        limits=(0.0, 1.0),
        words={"es": "es", "ed": 0.0},
    )
    ef: float | str | None = _option(
        _SYNTHESIZE,
        "PERCENT",
        "The LV ejection fraction to meet, or measured for a cine's own. By default it is predicted.",
        noun="The EF in percent",
        limits=(1.0, 95.0),
        unit="%",
        words=_words("measured"),
    )
    rv_ef: float | None = _option(
        _SYNTHESIZE,
        "PERCENT",
        "The RV ejection fraction to meet. By default it is predicted.",
        noun="The RV's EF in percent",
        limits=(1.0, 95.0),
        unit="%",
    )
    pathology: str = _option(
        _SYNTHESIZE,
        "GROUP",
        f"Take the usual EFs of one of the groups {', '.join(GROUPS)}. The default, auto, assumes no group.",
        default="auto",
        noun="The pathology",
        words=_words("auto", *GROUPS) | {"rv": "ARV"},  # ACDC's files call that group RV
    )
    seed: int | None = _option(
        _SYNTHESIZE,
        "N",
        "Draw one plausible beat at random, in place of the most likely one. The same seed gives the same beat.",
        noun="The seed",
        limits=(0, 2**32 - 1),
    )
    weaken: str | None = _option(
        _SYNTHESIZE,
        "SEGMENTS[:FRACTION]",
        "Segments that lose all of their motion, or a fraction of it, as in 7,8,13 or LAD:0.7. The EF falls unless it "
        "is given.",
        selection=weakened,
    )
    delay: str | None = _option(
        _SYNTHESIZE,
        "SEGMENTS:MS",
        f"Segments that contract late, by up to {MOST_DELAY_MS} ms, as in LCX:120.",
        selection=delayed,
    )
    appearance: str | None = _option(
        JOBS[:2],
        "generated|warp",
        "The default, generated, repaints what the warp has damaged and renews the noise; warp is the pure warp.",
        noun="The appearance",
        words=_words("generated", "warp"),
    )
    noise: str | None = _option(
        _SYNTHESIZE,
        "frozen|fresh",
        "The noise of a warp, which this implies: frozen moves it with the tissue, and fresh gives each frame its own.",
        noun="The noise",
        words=_words("frozen", "fresh"),
    )
    frames: int | None = _option(
        JOBS[:2],
        "N",
        f"The number of frames in the cycle. By default it is a cine's own, or else {DEFAULT_FRAMES}.",
        noun="The number of frames",
        limits=(2, MAX_FRAMES),
    )
    discard: str | None = _option(
        _OF_CINES, "SLICES[:FRAMES]", "Images not to use, as in 3,4 or 5:10-12.", selection=selected_images
    )
    repair: bool | str | None = _option(
        ("complete",),
        None,
        "Also apply the suggested repairs to suspect images.",
        words=dict.fromkeys(_YES, True) | dict.fromkeys(_NO),
        selection=selected_images,
    )
    keep: str | None = _option(
        _OF_CINES,
        "SLICES[:FRAMES]",
        "Suspect images that you have checked. They are never repaired, and no longer call for review.",
        selection=selected_images,
    )
    covers: float | None = _option(
        _OF_CINES,
        "FRACTION",
        "The fraction of the cycle that the frames span. By default the DICOM timing tells, or else it is 1.",
        noun="The fraction of the cycle that the cine covers",
        limits=(0.1, 1.0),
    )
    heart_rate: float | None = _option(
        JOBS,
        "BPM",
        f"The heart rate. By default it is the input's; without one, the beat plays at {ASSUMED_HEART_RATE:g}.",
        noun="The heart rate in beats a minute",
        limits=(float(HEART_RATE_RANGE[0]), float(HEART_RATE_RANGE[1])),
        unit="bpm",
    )
    ed_frame: int | None = _option(
        JOBS,
        "N",
        "A cine's ED frame. By default it is found from the LV's volume.",
        noun="The ED frame",
        limits=(0, MAX_FRAMES - 1),
    )
    es_frame: int | None = _option(
        JOBS,
        "N",
        "A cine's ES frame. By default it is that of the least LV volume.",
        noun="The ES frame",
        limits=(0, MAX_FRAMES - 1),
    )
    papillary: str = _option(
        JOBS,
        "cavity|wall",
        "Where the LV's papillary muscles and trabeculae count. The default is the cavity.",
        default="cavity",
        noun="The place of the papillary muscles",
        words=_words("cavity", "wall"),
    )
    height: float | None = _option(
        JOBS,
        "CM",
        "The patient's height. With the weight, it indexes the volumes to body surface. By default it is the DICOM's.",
        noun="The height in centimetres",
        limits=(30.0, 260.0),
        unit="cm",
    )
    weight: float | None = _option(
        JOBS,
        "KG",
        "The patient's weight. By default it is the DICOM's.",
        noun="The weight in kilograms",
        limits=(1.0, 400.0),
        unit="kg",
    )
    label: str | None = _option(
        JOBS,
        "TEXT",
        "Text to print on the report and the cohort's page. Without it they name nobody.",
        noun="The label",
    )

    def __post_init__(self) -> None:
        for option in fields(self):
            value = getattr(self, option.name)
            object.__setattr__(
                self, option.name, option.default if value is None else OPTIONS[option.name].checked(value)
            )
        if self.noise and self.appearance == "generated":
            raise InputError("Generated images always have fresh noise; leave out --noise, or give --appearance warp.")

    @property
    def asks_for_warp(self) -> bool:
        """Return whether the images are to be a pure warp."""
        return self.appearance == "warp" or self.noise is not None

    @property
    def given(self) -> dict[str, Any]:
        """Return the options that are not at their default."""
        return {
            option.name: value for option in fields(self) if (value := getattr(self, option.name)) != option.default
        }

    def record(self, job: Job) -> dict[str, Any]:
        """Return the job's options as a summary holds them: without the label, which may name the patient."""
        return {name: getattr(self, name) for name in options_of(job) if name != "label"}


OPTIONS: dict[str, Declaration] = {option.name: option.metadata["declaration"] for option in fields(Options)}

INPUT_OPTIONS = {
    "es": Declaration(("synthesize", "measure"), "FILE", "The ES stack of the same scan."),
    "mask": Declaration(JOBS, "FILE", "Your own labels, of one frame or of several. By default the model's are used."),
    "series": Declaration(
        JOBS,
        "WHICH",
        "DICOM series numbers such as 5-9,12, a UID, or part of a description. By default it is the short-axis stack.",
    ),
}
"""These say what to read, and so are no fields of Options."""


def options_of(job: Job, declarations: Mapping[str, Declaration] = OPTIONS) -> dict[str, Declaration]:
    """Return those of the declarations that a job takes, by name."""
    return {name: declaration for name, declaration in declarations.items() if job in declaration.jobs}


def flag_of(name: str) -> str:
    """Return an option's flag, as in --heart-rate."""
    return f"--{name.replace('_', '-')}"
