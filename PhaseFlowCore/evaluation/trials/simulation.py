"""Simulated cines with fresh noise, whose motion is known, measured from their pictures alone."""

import numpy as np

from PhaseFlowCore.engine.engine import Engine
from PhaseFlowCore.evaluation.controls import true_efs
from PhaseFlowCore.evaluation.scoring import Scores
from PhaseFlowCore.evaluation.subjects import Given, Subject
from PhaseFlowCore.evaluation.trials.trial import OURS, Rows, Trial
from PhaseFlowCore.figures.segments import Segments
from PhaseFlowCore.figures.thickness import RAY_ANGLES, by_segment, cast_rays
from PhaseFlowCore.geometry.tracks import tracks
from PhaseFlowCore.imaging.stack import Cine
from PhaseFlowCore.inputs import Inputs
from PhaseFlowCore.results.result import Result
from PhaseFlowCore.vocabulary import WALLS

_FRAMES = 6
_LATERAL, _SEPTAL = (np.isin(np.arange(1, 17), WALLS[name]) for name in ("LATERAL", "SEPTAL"))


def _drawn(engine: Engine, subject: Subject) -> Rows:
    given = subject.given(engine)
    made = given.run("synthesize", frames=_FRAMES, noise="fresh", seed=0, **true_efs(given, subject.cycle))
    return {OURS: _strain_errors(_remeasured(engine, made), made)}


def _weakened(engine: Engine, subject: Subject) -> Rows:
    """The group NOR gives a normal EF that is free to fall, which a requested EF would not be."""
    given = subject.given(engine)
    normal = given.run("synthesize", frames=2, pathology="NOR")
    made = given.run("synthesize", frames=_FRAMES, noise="fresh", pathology="NOR", weaken="lateral")
    scores = {"normal_ef": normal.summary["ef_percent"], "weakened_ef": made.summary["ef_percent"]}
    before, after = wall_motion_mm(normal), wall_motion_mm(made)
    for name, members in (("lateral", _LATERAL), ("septum", _SEPTAL)):
        scores[f"{name}_motion_kept"] = _mean(after[members]) / (_mean(before[members]) or np.nan)
    measured = _remeasured(engine, made)
    if (marks := measured.outside_expected) is not None:
        marks = np.where(np.isfinite(measured.circumferential_strain_percent), marks, np.nan)
        scores |= {"lateral_marked": _mean(marks[_LATERAL]), "others_marked": _mean(marks[~_LATERAL])}
    return {OURS: scores | _strain_errors(measured, made)}


def wall_motion_mm(made: Result) -> np.ndarray:
    """(16,): how far the middle of each segment's wall has gone at ES, in three dimensions."""
    wall = made.wall
    assert wall
    rays = cast_rays(made.labels[..., 0], made.ed.affine, wall)
    radii = rays.inner + np.nan_to_num(rays.thickness) / 2
    points = (rays.centres[:, None] + radii[..., None] * wall.directions(RAY_ANGLES)).reshape(-1, 3)
    distances = np.linalg.norm(tracks(made.displacement, points)[made.summary["es_frame"]] - points, axis=1)
    return by_segment(distances.reshape(radii.shape) + 0 * rays.thickness, wall)


def _remeasured(engine: Engine, made: Result) -> Segments:
    cine = Cine(made.cine, made.ed.affine, chosen_slice_axis=made.ed.slice_axis)
    segments = Given(engine, Inputs(cine)).run("measure").segments
    assert segments
    return segments


def _strain_errors(measured: Segments, made: Result) -> Scores:
    assert made.segments
    errors = measured.circumferential_strain_percent - made.segments.circumferential_strain_percent
    return {"strain_error": _mean(np.abs(errors)), "strain_bias": _mean(errors)}


def _mean(values: np.ndarray) -> float:
    return float(np.nanmean(values)) if np.isfinite(values).any() else np.nan


_STRAIN = "The strain is circumferential, and its error is in points, segment by segment."
DRAWN = Trial(
    "simulated",
    "Strain on simulated cines",
    f"A beat drawn with the patient's own EFs and fresh noise, then measured. {_STRAIN} One network both makes and "
    "tracks this motion, so real hearts may be harder.",
    {OURS: "PhaseFlow"},
    ("strain_error", "strain_bias", "refused"),
    _drawn,
)
WEAKENED = Trial(
    "weakened",
    "The lateral wall weakened",
    "Each heart is given a normal beat, which --weaken lateral then changes, and is measured with fresh noise. "
    f"The motion kept is that of the middle of the wall, by the saved fields. {_STRAIN}",
    {OURS: "PhaseFlow"},
    (
        *("normal_ef", "weakened_ef", "lateral_motion_kept", "septum_motion_kept"),
        *("lateral_marked", "others_marked", "strain_error", "refused"),
    ),
    _weakened,
)
