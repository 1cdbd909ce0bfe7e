"""The record of a heartbeat: where each image and its labels came from, and any doubt about them. It needs no torch.

Whatever calls an image acquired or a value measured derives that here.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Literal, TypedDict

import numpy as np

Source = Literal["measured", "partly predicted", "predicted"]

ORIGINS = {
    "acquired": "The input's own image, bit for bit and at its own time.",
    "resampled": "An acquired image that had another field of view or a slight tilt, resampled onto the stack's grid.",
    "resorted": "An acquired image of a free-running or multi-beat cine, sorted into one beat.",
    "repaired": "An acquired image that was shifted or is shown at another time, as by a repair that you accepted.",
    "interpolated": "A missing slice that was interpolated between its neighbours when the file was read.",
    "missing": "There is no image: it is absent, blank or excluded.",
    "filled": "A missing image that was synthesized from the acquired ones around it.",
    "predicted": "An image that was synthesized from one stack, or from ED and ES.",
}
LABEL_ORIGINS = {
    "model": "The model segmented this image.",
    "user": "You drew or edited them.",
    "propagated": "They follow what you drew on other frames of this slice.",
    "interpolated": "They were interpolated between the slices on either side.",
    "predicted": "They were warped from other frames.",
}
REASONS = {
    "absent": "absent from the input",
    "blank": "blank",
    "named": "excluded by you",
    "ghosted": "ghosts, stripes or blur",
    "misplaced": "of another slice",
    "shifted": "shifted, as by a different breath-hold",
    "out_of_step": "out of step with the other slices",
    "no_beat": "no motion",
    "arrhythmia": "an irregular beat",
}
"""Why an image is excluded or suspect. The keys are released, so none is ever renamed."""

_REAL = ("acquired", "resampled", "resorted")
_DEFAULTS: dict[str, tuple[Any, Any]] = {
    "slice": (np.int16, 0),
    "origin": ("U12", "missing"),
    "input": ("U5", ""),
    "input_frame": (np.int16, -1),
    "trigger_ms": (np.float64, np.nan),
    "shift_mm": ((np.float64, 3), (0.0, 0.0, 0.0)),
    "excluded": ("U12", ""),
    "suspect": ("U12", ""),
    "labels": ("U12", ""),
    "near_heart": (np.bool_, True),
}
_CELL = np.dtype([(name, kind) for name, (kind, _) in _DEFAULTS.items()])


class ImageGroup(TypedDict):
    """Images of one slice that share a reason. The slice and the frames count as in the input."""

    slice: int
    frames: list[int]
    reason: str


@dataclass(frozen=True, eq=False)
class Record:
    """A table of slices by frames. `record["origin"]` is one field of every cell, as a (slices, t) array.

    The fields are the columns of images.csv: `slice` is the number in the input; `origin` is one of ORIGINS; `input`
    ("input", "es" or empty) and `input_frame` (or -1) say which given image the cell stands for; `trigger_ms` is that
    image's own trigger time; `shift_mm` is how far a repair moved it, in RAS; `excluded` and `suspect` are empty or
    one of REASONS; `labels` is one of LABEL_ORIGINS; and `near_heart` is false in slices that no measurement needs.
    """

    cells: np.ndarray
    synthetic_input: bool = False
    """The input was itself synthetic, so that no image shows a patient."""

    @classmethod
    def empty(cls, numbers: np.ndarray, frames: int) -> "Record":
        """Return the record of a table with no images. `numbers`, (slices,), are the slices' numbers in the input."""
        cell = np.array(tuple(default for _, default in _DEFAULTS.values()), _CELL)
        return cls(np.full((len(numbers), frames), cell)).updated(slice=numbers[:, None])

    @classmethod
    def from_fields(cls, values: Mapping[str, Any], synthetic_input: bool = False) -> "Record":
        """Undo `fields`. Only `origin` is required."""
        slices, frames = np.shape(values["origin"])
        return replace(cls.empty(np.arange(slices), frames).updated(**values), synthetic_input=synthetic_input)

    def fields(self) -> dict[str, np.ndarray]:
        """Return each field by its name."""
        return {name: self.cells[name] for name in _DEFAULTS}

    def __getitem__(self, name: str) -> np.ndarray:
        return self.cells[name]

    @property
    def shape(self) -> tuple[int, ...]:
        """Return (slices, t)."""
        return self.cells.shape

    def updated(self, where: np.ndarray | bool = True, /, **values: Any) -> "Record":
        """Return a copy with new field values in the cells `where`. Both broadcast to (slices, t)."""
        cells, chosen = self.cells.copy(), np.broadcast_to(where, self.shape)
        for name, value in values.items():
            cells[name][chosen] = np.broadcast_to(value, cells[name].shape)[chosen]
        return replace(self, cells=cells)

    def selected(self, index: Any) -> "Record":
        """Return the cells that a NumPy index selects, which must again be a table."""
        return replace(self, cells=self.cells[index])

    @property
    def input_frames(self) -> np.ndarray:
        """Return each cell's frame as users count it, or -1. An ES stack counts as frame 1."""
        return np.where(self["input"] == "es", 1, self["input_frame"])

    @property
    def has_image(self) -> np.ndarray:
        """Return the (slices, t) cells that hold an image from the input, from which the others may be made."""
        return np.isin(self["origin"], (*_REAL, "repaired", "interpolated"))

    @property
    def has_slice(self) -> np.ndarray:
        """Return the (slices,) that have an image in any frame."""
        return np.asarray(self.has_image.any(1))

    def slices_beside(self, index: int) -> np.ndarray:
        """Return the (2,) nearest slices with images on either side of a lost one. Past the last, both are that one."""
        present = np.flatnonzero(self.has_slice)
        return present[(np.searchsorted(present, index) + np.array([-1, 0])).clip(0, len(present) - 1)]

    def gaps(self, index: int) -> list[tuple[int, int]]:
        """Return the frames with images on either side of each gap in a slice. The second may lie in the next cycle."""
        known = np.flatnonzero(self.has_image[index]).tolist()
        ends = pairwise(known + [frame + self.shape[1] for frame in known[:1]])
        return [(start, end) for start, end in ends if end - start > 1]

    @property
    def is_given(self) -> np.ndarray:
        """Return the (slices, t) cells whose image is one of the input's own, unaltered."""
        return np.isin(self["origin"], _REAL)

    @property
    def is_real(self) -> np.ndarray:
        """Return the (slices, t) cells that show a patient as acquired."""
        return self.is_given & (not self.synthetic_input)

    @property
    def is_synthetic(self) -> np.ndarray:
        """Return the (slices, t) cells that hold an image, but not as it was acquired."""
        return ~self.is_real & (self["origin"] != "missing")

    @property
    def is_edited(self) -> np.ndarray:
        """Return the (slices, t) cells whose labels the user drew."""
        return self["labels"] == "user"

    def source(self, frames: Iterable[int] | None = None) -> Source:
        """Return what a value rests on that is taken from these frames or, for None, from the whole beat."""
        needed = self["near_heart"][:, 0]
        is_measured = (self.is_real & np.isin(self["labels"], ("model", "user", "propagated")))[needed]
        has_evidence = (self.has_image & (not self.synthetic_input))[needed].any(0)
        chosen = slice(None) if frames is None else list(frames)
        if is_measured[:, chosen].all():
            return "measured"
        is_partly = has_evidence.sum() > 2 if frames is None else has_evidence[chosen].all()
        return "partly predicted" if is_partly else "predicted"

    @property
    def frame_sources(self) -> list[Source]:
        """Return what each frame's volumes rest on."""
        return [self.source([frame]) for frame in range(self.shape[1])]

    @property
    def tags(self) -> np.ndarray:
        """Return the (slices, t) words that pictures show on each image."""
        tags = np.where(self.is_given, "ACQUIRED", np.char.upper(self["origin"]))
        return np.where(self["origin"] == "missing", "NO IMAGE", "SYNTHETIC" if self.synthetic_input else tags)

    @property
    def dicom_kinds(self) -> np.ndarray:
        """Return how a DICOM export marks each of the (slices, t) images, as `write_dicom_cine` takes it."""
        conditions = [self.is_synthetic, self["origin"] == "resampled", self.is_real]
        return np.select(conditions, ["synthetic", "resampled", "acquired"], "")

    def trigger_times(self, times: np.ndarray, heart_rate: float | None) -> np.ndarray:
        """Return (slices, t) milliseconds after the R wave for an export, or NaN where they are unknown.

        An acquired image keeps its own. The rest follow from their (t,) `times`, as fractions of the cycle, and keep
        their order among the acquired ones. They stay unknown without a heart rate.
        """
        own = np.where(np.isin(self["origin"], ("acquired", "resampled")), self["trigger_ms"], np.nan)
        if not heart_rate:
            return own
        cycle, rows = 60_000 / heart_rate, []
        for stated in own:
            known = np.isfinite(stated)
            # A beat that was synthesized from a late frame starts near the cycle's end, and wraps around.
            lateness = (stated[known] - cycle * times[known] + cycle / 2) % cycle - cycle / 2
            planned = cycle * times + (np.interp(times, times[known], lateness, period=1) if known.any() else 0)
            rows.append(np.where(known, stated, planned % cycle))
        return np.array(rows)

    def groups(self, name: Literal["excluded", "suspect"]) -> list[ImageGroup]:
        """List the input's images that are excluded or suspect, by slice and reason. Absent ones are not listed."""
        groups = [
            ImageGroup(slice=int(row["slice"][0]), frames=sorted(set(frames.tolist())), reason=reason)
            for row, numbers in zip(self.cells, self.input_frames, strict=True)
            for reason in REASONS
            if reason != "absent" and (frames := numbers[row[name] == reason]).size
        ]
        return sorted(groups, key=lambda group: group["slice"])

    def located(self, cells: np.ndarray) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """Return the slices and the frames of the (slices, t) `cells` as a Notice takes them."""
        frames = self.input_frames[cells]
        return tuple(self["slice"][cells].tolist()), tuple(frames[frames >= 0].tolist())
