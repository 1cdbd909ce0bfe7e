"""Cines with images missing: all but every fourth frame, or all but ED in two slices."""

import numpy as np

from PhaseFlowCore.engine.engine import Engine
from PhaseFlowCore.evaluation.subjects import Subject
from PhaseFlowCore.evaluation.trials.morphs import MORPHS, TITLES, filled, pulled, register
from PhaseFlowCore.evaluation.trials.recording import Recording, recording_of
from PhaseFlowCore.evaluation.trials.trial import OURS, Rows, Trial


def morphed_in_time(recording: Recording, known: np.ndarray) -> dict[str, np.ndarray]:
    """Each plain method's table, from the (t,) `known` frames."""
    tables = {name: np.zeros_like(recording.images) for name in MORPHS}
    for index in np.flatnonzero((given := recording.acquired & known).any(1)):
        place = index, slice(None), *recording.near_heart
        for name, between in MORPHS.items():
            tables[name][place] = filled(recording.images[place], given[index], between, cyclic=True)
    return tables


def image_rows(recording: Recording, tables: dict[str, np.ndarray], hidden: np.ndarray) -> Rows:
    rows = {name: recording.score_images(table, hidden) for name, table in tables.items()}
    return {name: row | {"gain_db": row["psnr_db"] - rows["cross_fade"]["psnr_db"]} for name, row in rows.items()}


def _every_fourth(engine: Engine, subject: Subject) -> Rows:
    if (recording := recording_of(engine, subject)) is None:
        return {}
    known = np.arange(subject.cycle.frame_count) % 4 == 0
    result = recording.completed(recording.images * known[:, None, None])
    rows = image_rows(recording, {OURS: recording.table_of(result)} | morphed_in_time(recording, known), ~known)
    rows[OURS] |= recording.ef_error(result)
    return rows


def _two_slices(engine: Engine, subject: Subject) -> Rows:
    if (recording := recording_of(engine, subject)) is None or not (slices := recording.two_slices):
        return {}
    hidden, images = np.zeros_like(recording.acquired), recording.images
    hidden[slices, 1:] = True
    result = recording.completed(images * ~hidden[..., None, None])
    still = np.where(hidden[..., None, None], images[:, :1], images)
    moved, whole, near = still.copy(), np.flatnonzero((recording.acquired & ~hidden).all(1)), recording.near_heart
    for index in slices:
        lender = images[whole[np.abs(whole - index).argmin()], :, *near]
        fields = np.array([register(lender[0], frame) for frame in lender[1:]])
        moved[index, 1:, *near] = pulled(images[index, :1, *near], fields)[:, 0]
    plain = {"cross_fade": still, "demons": moved}
    rows = image_rows(recording, {OURS: recording.table_of(result)} | plain, hidden)
    rows[OURS] |= recording.ef_error(result)
    return rows | {name: rows[name] | recording.segmented_ef_error(table) for name, table in plain.items()}


_SCORED = "PSNR and fine detail are of the hidden images, around the heart. The EF error is against the whole cine's."
EVERY_FOURTH = Trial(
    "every_fourth",
    "Every fourth frame given",
    f"By complete, on the recorded part of each cine. {_SCORED}",
    {OURS: "PhaseFlow"} | TITLES,
    ("psnr_db", "gain_db", "detail", "ef_error", "refused"),
    _every_fourth,
)
TWO_SLICES = Trial(
    "two_slices",
    "Two slices with ED only",
    f"By complete. With one frame, a cross-fade leaves a slice still, and demons moves it as the nearest whole slice "
    f"moves. {_SCORED}",
    {OURS: "PhaseFlow", "cross_fade": "Cross-fade: left still", "demons": "Demons, from the nearest slice"},
    ("psnr_db", "gain_db", "detail", "ef_error", "refused"),
    _two_slices,
)
