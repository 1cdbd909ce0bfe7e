"""Cines with two slices spoiled, which the engine must find by itself; and clean ones, which it must leave alone."""

from functools import partial

import numpy as np

from PhaseFlowCore.engine.engine import Engine
from PhaseFlowCore.evaluation.spoiling import ARRHYTHMIAS, SHIFT_MM, spoil
from PhaseFlowCore.evaluation.subjects import Subject
from PhaseFlowCore.evaluation.trials.morphs import MORPHS, TITLES, filled
from PhaseFlowCore.evaluation.trials.recording import recording_of
from PhaseFlowCore.evaluation.trials.trial import OURS, Rows, Trial


def _clean(engine: Engine, subject: Subject) -> Rows:
    if (recording := recording_of(engine, subject)) is None:
        return {}
    return {OURS: {"good_discarded": float(np.mean(~recording.kept(recording.clean)[recording.acquired]))}}


def _spoiled(kinds: list[str], engine: Engine, subject: Subject) -> Rows:
    """Each of the two slices is spoiled by one of `kinds`."""
    if (recording := recording_of(engine, subject)) is None or not (slices := recording.two_slices):
        return {}
    random, images, changed = recording.random(), recording.images, {}
    chosen = dict(zip(slices, random.choice(kinds, 2, replace=len(kinds) < 2).tolist(), strict=True))
    for index, kind in chosen.items():
        spoiled = spoil(images, kind, [index], recording.grid.spacing[::-1].tolist(), seed=int(random.integers(2**32)))
        images, changed[index] = spoiled.images, spoiled.changed[index]
    kept = recording.kept(result := recording.completed(images))
    good = recording.acquired & ~np.isin(np.arange(len(images)), slices)[:, None]
    ours = recording.ef_error(result) | {"good_discarded": float(np.mean(~kept[good]))}
    if found := {index: float(not kept[index, cells].all()) for index, cells in changed.items() if cells.any()}:
        ours["found"] = float(np.mean(list(found.values())))
        ours |= {f"found_{chosen[index]}": value for index, value in found.items() if len(kinds) > 1}

    rows = {OURS: ours, "unmended": recording.segmented_ef_error(images)}
    for name, between in MORPHS.items():
        made = images.copy()
        for frame in (0, subject.cycle.es):
            place = slice(None), frame, *recording.near_heart
            made[place] = filled(images[place], good[:, frame], between, cyclic=False)
        rows[name] = recording.segmented_ef_error(made)
    return rows


def _trial(name: str, title: str, kinds: list[str]) -> Trial:
    note = (
        "By complete, which is told nothing. A slice is found if any of its spoiled images is set aside or mended. The "
        "cross-fade and the morph are told which slices are bad, and make them from their neighbours. Each EF error is "
        "against the clean cine's."
    )
    methods = {OURS: "PhaseFlow", "unmended": "Left as it is"} | TITLES
    return Trial(
        name, title, note, methods, ("found", "ef_error", "good_discarded", "refused"), partial(_spoiled, kinds)
    )


ARRHYTHMIA = _trial("arrhythmia", "Two slices with a simulated arrhythmia", list(ARRHYTHMIAS))
SHIFT = _trial("shift", f"Two slices shifted by {SHIFT_MM:g} mm", ["shifted"])
CLEAN = Trial(
    "clean",
    "Clean cines",
    "The share of images that complete sets aside or alters in a cine as it was recorded.",
    {OURS: "PhaseFlow"},
    ("good_discarded", "refused"),
    _clean,
)
