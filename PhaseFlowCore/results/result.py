"""What one run gives. It needs no torch."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np

from PhaseFlowCore.anatomy.wall import Wall
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.geometry.points import resampled_fields
from PhaseFlowCore.imaging.stack import DisplacementSequence, Stack
from PhaseFlowCore.metrics.segments import Segments, Strain
from PhaseFlowCore.metrics.ventricles import Curves
from PhaseFlowCore.results.summary import Summary, ed_index
from PhaseFlowCore.study.record import Record, Source


@dataclass(frozen=True, eq=False)
class Result:
    """The images, labels, motion and measurements of one heartbeat, with the record of where each image came from."""

    cine: np.ndarray
    """(x, y, z, t) in the input's grid, axis order, type and units."""
    labels: np.ndarray
    """(x, y, z, t) uint8: 1 RV cavity, 2 LV myocardium, 3 LV cavity."""
    displacement: DisplacementSequence
    curves: Curves
    summary: Summary
    """The content of summary.json."""
    ed: Stack
    """The ED stack, with the geometry of `cine` and `labels`."""
    record: Record
    """The content of images.csv. Its slices are in the input's order."""
    wall: Wall | None = None
    """The frame of the AHA segments. It, `segments` and `strain` may be None in an earlier release's Slicer scene."""
    segments: Segments | None = None
    strain: Strain | None = None
    fingerprint: str = ""
    """A hash of the job, the inputs, the options and the model."""
    label: str | None = None
    """The user's text for the report. It may name the patient, and so is never in the summary."""
    dicom_sources: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """The `dicom_source` of each input, by the names in the record's field `input`."""
    input_files: tuple[str, ...] = field(default=(), repr=False)
    """The files that were read. Saving never replaces one of them, nor one that `dicom_sources` names."""

    @property
    def job(self) -> str:
        """Return "synthesize", "complete" or "measure"."""
        return self.summary["job"]

    @property
    def is_real(self) -> np.ndarray:
        """Return the (slices, t) images that show a patient as acquired. A synthetic input has none."""
        return self.record.is_real

    @property
    def cycle_s(self) -> float:
        """Return the length of the beat in seconds, at a heart rate that may only be assumed."""
        return 60 / self.summary["heart_rate_bpm"]

    @property
    def known_heart_rate(self) -> float | None:
        """Return the beats a minute, or None for an assumed rate, which only sets the speed of playback."""
        return None if self.summary["heart_rate_source"] == "assumed" else self.summary["heart_rate_bpm"]

    @property
    def motion_source(self) -> Source:
        """Return what the segments' thickening and strain rest on."""
        return self.summary["sources"]["ef_percent"]

    @property
    def thickness_source(self) -> Source:
        """Return what the segments' thickness at ED rests on."""
        return self.record.source([ed_index(self.summary)])

    @property
    def timing_source(self) -> Source:
        """Return what the segments' times to peak rest on: every frame, and the heart rate."""
        return self.record.source() if self.known_heart_rate else "predicted"

    def fields(self, direction: Literal["forward", "backward"] = "forward") -> np.ndarray:
        """Return the motion as (x, y, z, t, 3) float32 RAS millimetres on the image's own grid.

        Forward, the tissue at x in ED lies at x + u in frame t. Backward, as it is saved, frame_t(x) = ED(x + u).
        """
        if direction not in ("forward", "backward"):
            raise InputError(f"The direction must be forward or backward, not {direction!r}.")
        return resampled_fields(self.displacement, self.cine.shape[:3], self.ed.affine, forward=direction == "forward")

    def save(self, folder: str | PathLike[str], *, overwrite: bool = False, exports: Iterable[str] = ()) -> None:
        """Write the result files into `folder`, all or none. Other files are never touched.

        `exports` adds any of "seq.nrrd", "mp4", "dicom", "seg", "sr" and "mesh".
        A different result there is replaced only with `overwrite`.
        """
        from PhaseFlowCore.results.saving import save  # the writers load only when a result is saved

        save(self, Path(folder).expanduser(), overwrite=overwrite, exports=exports)


class Synthesis(Result):
    """A synthetic heartbeat, from ED on. All but the frames that were given is a prediction, never a measurement."""


class Completion(Result):
    """A completed cine: every acquired image as it was, and synthesized ones in place of those that were missing."""


class Measurement(Result):
    """The labels, motion and measurements of real frames. Its `cine` holds the input's images."""


RESULT_TYPES: dict[str, type[Result]] = {"synthesize": Synthesis, "complete": Completion, "measure": Measurement}
