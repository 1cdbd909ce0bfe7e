"""Trials of `complete`: cines with images hidden, cines with slices spoiled, and untouched ones."""

from collections.abc import Callable
from functools import partial

import numpy as np

from PhaseFlowCore.evaluation.spoiling import ARRHYTHMIAS, SHIFT_MM, Spoiler, shifted
from PhaseFlowCore.evaluation.subjects import Subject
from PhaseFlowCore.evaluation.trials.morphs import MORPH_TITLES, MORPHS, filled, register, warped
from PhaseFlowCore.evaluation.trials.trial import OURS, Recording, Rows, Trial, recording_of
from PhaseFlowCore.pipeline.engine import Engine


def morphed_in_time(recording: Recording, known: np.ndarray) -> dict[str, np.ndarray]:
    """Return each plain method's table, filled from the (t,) or (slices, t) `known` images."""
    tables = {name: np.zeros_like(recording.images) for name in MORPHS}
    for index in np.flatnonzero((given := recording.acquired & known).any(1)):
        place = index, slice(None), *recording.near_heart
        for name, between in MORPHS.items():
            tables[name][place] = filled(recording.images[place], given[index], between, cyclic=True)
    return tables


def image_rows(recording: Recording, tables: dict[str, np.ndarray], hidden: np.ndarray) -> Rows:
    """Score the `hidden` images of each method's table, also as a gain over the cross-fade."""
    rows = {name: recording.score_images(table, hidden) for name, table in tables.items()}
    return {name: row | {"gain_db": row["psnr_db"] - rows["cross_fade"]["psnr_db"]} for name, row in rows.items()}


def _trial(
    name: str,
    title: str,
    note: str,
    metrics: tuple[str, ...],
    run: Callable[[Recording], Rows],
    methods: dict[str, str],
) -> Trial:
    """Return a trial that is run on those patients who have a recording."""

    def on_recording(engine: Engine, subject: Subject) -> Rows:
        return run(recording) if (recording := recording_of(engine, subject)) else {}

    return Trial(name, title, note, metrics, on_recording, methods)


def _lost_in_time(hide: Callable[[Recording, np.ndarray], np.ndarray], recording: Recording) -> Rows:
    frames = np.indices(recording.acquired.shape)[1]
    hidden = hide(recording, frames) & (frames > 0)
    return _completed(recording, hidden, morphed_in_time(recording, ~hidden))


def _completed(recording: Recording, hidden: np.ndarray, plain: dict[str, np.ndarray]) -> Rows:
    """Score `complete` without the (slices, t) `hidden` images, beside the `plain` methods' tables."""
    if not (hidden & recording.acquired)[recording.heart[0]].any():
        return {}
    result = recording.runner(recording.images * ~hidden[..., None, None]).run("complete")
    rows = image_rows(recording, {OURS: recording.table_of(result)} | plain, hidden)
    return rows | {OURS: rows[OURS] | recording.ef_error(result)}


def _lost_slice(recording: Recording) -> Rows:
    whole = np.asarray(recording.acquired.all(1))
    if not (inner := [i for i in recording.two_slices if 0 < i < len(whole) - 1 and whole[[i - 1, i + 1]].all()]):
        return {}
    hidden, near = np.zeros_like(recording.acquired), recording.near_heart
    hidden[index := inner[0]] = True
    tables = {name: np.zeros_like(recording.images) for name in MORPHS}
    for name, between in MORPHS.items():
        for frame, pair in enumerate(recording.images[[index - 1, index + 1], :, *near].swapaxes(0, 1)):
            tables[name][index, frame, *near] = between(pair[0], pair[1], np.array([0.5]))[0]
    return _completed(recording, hidden, tables)


def _two_slices(recording: Recording) -> Rows:
    if not (slices := recording.two_slices):
        return {}
    hidden, images = np.zeros_like(recording.acquired), recording.images
    hidden[slices, 1:] = True
    still = np.where(hidden[..., None, None], images[:, :1], images)
    moved, whole, near = still.copy(), np.flatnonzero((recording.acquired & ~hidden).all(1)), recording.near_heart
    for index in slices:
        neighbour = images[whole[np.abs(whole - index).argmin()], :, *near]
        fields = np.array([register(neighbour[0], frame) for frame in neighbour[1:]])
        moved[index, 1:, *near] = warped(images[index, :1, *near], fields)[:, 0]
    plain = {"cross_fade": still, "demons": moved}
    rows = _completed(recording, hidden, plain)
    return rows | {name: rows[name] | recording.segmented_ef_error(table) for name, table in plain.items()}


_SCORED = "PSNR and fine detail are of the hidden images, around the heart. The EF error is against the whole cine's."
_GAP_METRICS = ("psnr_db", "gain_db", "detail", "ef_error")


def _gap_trial(name: str, title: str, hide: Callable[[Recording, np.ndarray], np.ndarray]) -> Trial:
    """`hide` chooses images by the (slices, t) numbers of their frames. ED is never hidden."""
    note = f"By complete, on the recorded part of each cine. A cross-fade is linear interpolation in time. {_SCORED}"
    return _trial(name, title, note, _GAP_METRICS, partial(_lost_in_time, hide), MORPH_TITLES)


def _around_es(recording: Recording, frames: np.ndarray) -> np.ndarray:
    """A cine of under seven frames loses three."""
    return np.abs(frames - recording.subject.cycle.es) <= (2 if frames.shape[1] >= 7 else 1)


GAPS = (
    _gap_trial("every_fourth", "Every fourth frame given", lambda _, frames: frames % 4 > 0),
    _gap_trial("around_es", "Five frames lost around ES", _around_es),
    _gap_trial("last_quarter", "The last quarter of the cycle lost", lambda _, t: t >= 0.75 * t.shape[1]),
    _gap_trial("scattered", "A fifth of the images lost at random", lambda one, t: one.random().random(t.shape) < 0.2),
    _trial(
        "two_slices",
        "Two slices with ED only",
        "By complete. With one frame, a cross-fade leaves a slice still, and demons moves it as the nearest whole "
        f"slice moves. {_SCORED}",
        _GAP_METRICS,
        _two_slices,
        {"cross_fade": "Cross-fade: left still", "demons": "Demons, from the nearest slice"},
    ),
    _trial(
        "lost_slice",
        "One slice lost",
        f"By complete. The plain methods interpolate between the slices on either side. {_SCORED}",
        _GAP_METRICS,
        _lost_slice,
        MORPH_TITLES,
    ),
)


def _spoiled(spoilers: dict[str, Spoiler], recording: Recording) -> Rows:
    """Spoil each of two slices by one of the `spoilers`, and let the engine find and repair them."""
    if not (slices := recording.two_slices):
        return {}
    random, images, kinds = recording.random(), recording.images.copy(), list(spoilers)
    chosen = dict(zip(slices, random.choice(kinds, 2, replace=len(kinds) < 2).tolist(), strict=True))
    for index, kind in chosen.items():
        own = np.random.default_rng([int(random.integers(2**32)), index])
        images[index] = spoilers[kind](images[index], recording.grid.spacing[::-1], own)
    changed = (images != recording.images).any((2, 3))
    result = recording.runner(images).run("complete", repair=True)
    doubted, altered = recording.doubted(result), recording.altered(result)
    good = recording.acquired & ~np.isin(np.arange(len(images)), slices)[:, None]
    ours = recording.ef_error(result) | {"good_discarded": float(altered[good].mean())}
    if found := {index: float(doubted[index, changed[index]].any()) for index in slices if changed[index].any()}:
        ours["found"] = float(np.mean(list(found.values())))
        ours |= {f"found_{chosen[index]}": value for index, value in found.items() if len(kinds) > 1}

    rows = {OURS: ours, "unmended": recording.segmented_ef_error(images)}
    for name, between in MORPHS.items():
        table = images.copy()
        for frame in (0, recording.subject.cycle.es):
            place = slice(None), frame, *recording.near_heart
            table[place] = filled(images[place], good[:, frame], between, cyclic=False)
        rows[name] = recording.segmented_ef_error(table)
    return rows


def _spoiled_trial(name: str, title: str, spoilers: dict[str, Spoiler]) -> Trial:
    note = (
        "By complete --repair, which is told nothing. A slice is found if any of its spoiled images is suspect or "
        "repaired. The cross-fade and the morph are told which slices are bad, and fill them from their neighbours. "
        "Each EF error is against the clean cine's."
    )
    methods = {"unmended": "Left as it is"} | MORPH_TITLES
    return _trial(name, title, note, ("found", "ef_error", "good_discarded"), partial(_spoiled, spoilers), methods)


ARRHYTHMIA = _spoiled_trial("arrhythmia", "Two slices with a simulated arrhythmia", ARRHYTHMIAS)
SHIFT = _spoiled_trial("shift", f"Two slices shifted by {SHIFT_MM:g} mm", {"shifted": shifted})


def _clean(recording: Recording) -> Rows:
    result, acquired = recording.clean, recording.acquired
    suspect = recording.doubted(result)[acquired]
    repaired = recording.untouched.run("complete", repair=True) if suspect.any() else result
    scores = {
        "unchanged": np.array_equal(recording.table_of(result)[acquired], recording.images[acquired]),
        "any_suspect": suspect.any(),
        "good_suspect": suspect.mean(),
        "good_discarded": recording.altered(repaired)[acquired].mean(),
        "needs_review": result.summary["needs_review"],
    }
    return {OURS: {name: float(value) for name, value in scores.items()}}


CLEAN = _trial(
    "clean",
    "Untouched cines",
    "By complete, on each cine as it was recorded: whether every image comes back bit for bit, how many are suspect, "
    "and how many --repair would alter. A cine that holds only a part of the heart may call for review on that ground.",
    ("unchanged", "any_suspect", "good_suspect", "good_discarded", "needs_review"),
    _clean,
    {},
)
