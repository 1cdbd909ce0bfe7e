"""The one rule by which ED and ES are chosen, and how far the LV has emptied in frames that have no images."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.notices import Notice, numbered
from PhaseFlowCore.options import Options
from PhaseFlowCore.study.study import AS_FULL_AS_ED, KeyFrames, Study, likeliest_ed
from PhaseFlowCore.vocabulary import LV, RV

_DRAWN_ED_FRACTION, _LEAST_ED_FRACTION = 0.9, 0.85
# A frame is near ES if it holds less than this fraction of the stroke volume more.
_NEAR_ES = 0.25
# Of the cycle: how far the RV's key frames may lie from the LV's, and the longest gap that can hide no ED.
_RV_REACH, _SHORT_GAP = 0.15, 0.12
# ES lies in a gap if the LV is expected to empty there by this fraction of its ED volume more than was seen.
_CLEARLY_EMPTIER = 0.02
# A cine stops short of a beat if its last frame differs from its first by this fraction of the stroke volume.
_OPEN_SEAM, _LEAST_STROKE = 0.6, 0.08

Pins = Mapping[str, int]
"""The frames that the user has settled, by their names in `KeyFrames`.

One that the user has named, and not merely edited, is also under "named_ed" or "named_es", and is never doubted.
"""

Emptying = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
"""It is `Priors.emptying` for one heart: from the times and the values that were seen, to those at other times."""


def seen_frames(study: Study) -> np.ndarray:
    """Return the (t,) frames that have enough images to tell the LV's volume."""
    counts = study.record.has_image.sum(0)
    return counts >= counts.max() / 2


def _seen_sizes(study: Study) -> np.ndarray:
    return np.where(seen_frames(study), study.sizes[LV], np.nan)


def extreme_frames(study: Study) -> tuple[int, int]:
    """Return the fullest and the emptiest of the frames that are seen."""
    ed = likeliest_ed(_seen_sizes(study))
    return ed, _emptiest(study, ed)


def _emptiest(study: Study, ed: int) -> int:
    """Return the frame of least LV volume other than `ed`. One that is seen comes before one that is not."""
    return int(np.lexsort((study.sizes[LV], ~seen_frames(study), np.arange(study.frame_count) == ed))[0])


def pinned(ed: int | None, es: int | None) -> Pins:
    """Return the pins of the frames that the user has named as ED and ES. They hold for both ventricles."""
    named = {key: frame for key, frame in (("ed", ed), ("es", es)) if frame is not None}
    return {f"{kind}{key}": frame for key, frame in named.items() for kind in ("", "rv_", "named_")}


def overruled(*layers: Pins) -> Pins:
    """Join pins, of which later ones overrule earlier ones: both for the same name and for the same frame."""
    pins: dict[str, int] = {}
    for layer in layers:
        pins = {name: frame for name, frame in pins.items() if frame not in layer.values()} | dict(layer)
    return pins


def drawn_pins(study: Study, drawn: Sequence[int]) -> tuple[Pins, list[Notice]]:
    """Take the frames on which masks were `drawn` for ED and ES, where their volumes are near enough to be so."""
    if len(drawn) == study.frame_count:
        return {}, []
    sizes = study.sizes[LV]
    fullest, emptiest = (choose(drawn, key=sizes.__getitem__) for choose in (max, min))
    is_ed = sizes[fullest] >= _DRAWN_ED_FRACTION * sizes.max()
    is_es = sizes[emptiest] - sizes.min() <= _NEAR_ES * np.ptp(sizes) and not (is_ed and emptiest == fullest)
    sentence = (
        f"The mask belongs to frame {fullest}, which is not end-diastole, so its outlines were propagated from there."
    )
    notices = [] if is_ed else [Notice("mask_not_at_ed", sentence, frames=(fullest,))]
    return pinned(fullest if is_ed else None, emptiest if is_es else None), notices


def with_key_frames(study: Study, pins: Pins, emptying: Emptying) -> Study:
    """Return the study with both ventricles' ED and ES frames. ES may lie in a gap, where its volume is predicted."""
    ed, count, seen = pins.get("ed", extreme_frames(study)[0]), study.frame_count, seen_frames(study)
    es = pins.get("es", _emptiest(study, ed))
    if es == ed and count > 1:
        raise InputError(f"Frame {ed} cannot be both ED and ES; check --ed-frame and --es-frame.")
    if count <= 2:
        return replace(study, keys=KeyFrames.at(ed, es))
    if "es" not in pins and not seen.all():
        emptied = emptied_fractions(replace(study, keys=KeyFrames.at(ed, es)), emptying)
        es = int(emptied.argmax()) if emptied.max() > emptied[seen].max() + _CLEARLY_EMPTIER else es
    apart = np.abs(study.times[:, None] - study.times[[ed, es]])
    apart = np.minimum(apart, 1 - apart)
    # Each key frame of the RV has as many images as the LV's, so that it is measured whenever that is.
    counts = study.record.is_given.sum(0)
    is_near = (apart <= _RV_REACH) & (counts[:, None] >= counts[[ed, es]]) & (seen[:, None] | (apart == 0))
    rv = study.sizes[RV, :, None] * [1, -1] + (1 - AS_FULL_AS_ED) * study.sizes[RV].max() * (apart == 0)
    own = np.where(is_near, rv, -np.inf).argmax(0)
    rv_ed, rv_es = np.where(seen[[ed, es]], own, [ed, es]).tolist()
    is_open, frames = is_cut_short(study), np.flatnonzero(seen)
    gaps = np.diff(study.times[frames], append=study.times[frames[0]] + 1) - 1 / count
    borders_gap = ed in frames and np.maximum(gaps, np.roll(gaps, 1))[np.searchsorted(frames, ed)] > _SHORT_GAP
    shows_ed = "named_ed" in pins or ed == 0 or not (borders_gap or (is_open and ed == count - 1))
    shows_es = "named_es" in pins or not (is_open and es in (0, count - 1))
    rv_ed, rv_es = pins.get("rv_ed", rv_ed), pins.get("rv_es", rv_es)
    return replace(study, keys=KeyFrames(ed, es, rv_ed, rv_es, bool(shows_ed), bool(shows_es)))


def is_cut_short(study: Study) -> bool:
    """Return whether a cine ends far from the volume at which it began, and so holds less than a beat."""
    sizes, seen = study.sizes[LV], seen_frames(study)
    if study.frame_count <= 2 or not (seen[0] and seen[-1]) or np.ptp(sizes) < _LEAST_STROKE * sizes.max():
        return False
    # In a cine of very few frames, every step is a large one.
    return bool(abs(sizes[0] - sizes[-1]) > max(_OPEN_SEAM * np.ptp(sizes), 1.2 * np.abs(np.diff(sizes)).max()))


def emptied_fractions(study: Study, emptying: Emptying) -> np.ndarray:
    """Return the (t,) fractions of the LV's ED volume that have left: as seen, and else as expected from those."""
    seen, sizes, ed = seen_frames(study), study.sizes[LV], study.keys.ed
    seen[ed], emptied = True, 1 - sizes / max(sizes[ed], 1)
    if seen.all():
        return emptied
    from scipy.interpolate import PchipInterpolator  # it is slow to import, and most runs need none

    times = (study.times - study.times[ed]) % 1
    usual = emptying(times[seen], emptied[seen], times)
    around = np.concatenate([times[seen] + turn for turn in (-1, 0, 1)])
    order = around.argsort()
    return usual + PchipInterpolator(around[order], np.tile((emptied - usual)[seen], 3)[order])(times)


def key_frame_notices(study: Study, options: Options) -> list[Notice]:
    """Warn of key frames that the user chose badly, that the cine lacks, or that have images missing."""
    sizes, keys, notices = _seen_sizes(study), study.keys, []
    least, most = np.nanmin(sizes), np.nanmax(sizes)
    if options.ed_frame is not None and sizes[keys.ed] < _LEAST_ED_FRACTION * most:
        sentence = f"Frame {keys.ed} is far from end-diastole: the LV is largest in frame {np.nanargmax(sizes)}."
        notices.append(Notice("ed_frame_not_largest", sentence, frames=(keys.ed,)))
    if options.es_frame is not None and sizes[keys.es] - least > _NEAR_ES * (most - least):
        sentence = f"Frame {keys.es} is far from end-systole: the LV is smallest in frame {np.nanargmin(sizes)}."
        notices.append(Notice("es_frame_not_smallest", sentence, frames=(keys.es,)))
    if not (keys.shows_ed and keys.shows_es):
        phase = "end-systole" if keys.shows_ed else "end-diastole"
        sentence = (
            f"The cine does not seem to reach {phase}, "
            "so the values that need it are not measured; give the whole beat."
        )
        notices.append(Notice("beat_not_whole", sentence))
    elif is_cut_short(study) and study.times[-1] + 1.5 * study.times[1] > 1:
        sentence = "The cine ends long before the LV has filled again, so its timing is unknown; give its --covers."
        notices.append(Notice("beat_not_whole", sentence))
    record = study.record
    lacking = ~record.is_given & record["near_heart"] & np.isin(np.arange(study.frame_count), keys[:4])
    if lacking.any() and study.frame_count > 1:
        slices, frames = record.located(lacking)
        sentence = (
            f"ED or ES lacks acquired images in {numbered('slice', slices)}, "
            "so the values that need them are not measured."
        )
        notices.append(Notice("figures_rest_on_filled_images", sentence, slices, frames))
    return notices
