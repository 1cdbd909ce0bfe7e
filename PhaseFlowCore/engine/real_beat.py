"""From a real cine to one labelled beat, in step, with its bad images set aside."""

from dataclasses import dataclass, field, replace

import numpy as np

from PhaseFlowCore import selections
from PhaseFlowCore.errors import InputError, NoHeartError
from PhaseFlowCore.figures.summary import Discarded
from PhaseFlowCore.heart.carrying import carried, is_seen
from PhaseFlowCore.heart.checks.beat import beat_warnings
from PhaseFlowCore.heart.checks.masks import other_mask_warnings
from PhaseFlowCore.heart.checks.presence import find_heart
from PhaseFlowCore.heart.checks.slices import with_gaps_bridged
from PhaseFlowCore.heart.drawn import Drawn, placed
from PhaseFlowCore.heart.labelling import label_frames, steadied
from PhaseFlowCore.heart.layout import Layout, to_planes
from PhaseFlowCore.heart.mending.blanks import blank_images
from PhaseFlowCore.heart.mending.mend import mend
from PhaseFlowCore.heart.mending.verdicts import SENTENCES
from PhaseFlowCore.heart.pose import Pose
from PhaseFlowCore.heart.segmenting import HeartSegmenter
from PhaseFlowCore.heart.stand_ins import sizes_of, with_stand_ins
from PhaseFlowCore.heart.study import Study
from PhaseFlowCore.heart.volumes import ejection_fraction
from PhaseFlowCore.imaging.stack import Cine, Stack
from PhaseFlowCore.model.loaded import Model
from PhaseFlowCore.notices import Notice
from PhaseFlowCore.options import Options
from PhaseFlowCore.vocabulary import LV, Progress

_LEAST_ED_SHARE = 0.85
# The R wave marks ED better than a volume that is hardly larger does.
_FIRST_FRAME_SHARE = 0.97
_DRAWN_ED_SHARE = 0.9


@dataclass(frozen=True, eq=False)
class RealBeat:
    study: Study
    """Labelled in every cell, with stand-ins in those that were not acquired."""
    sizes: np.ndarray
    """(4, t) voxels of each label."""
    altered: np.ndarray
    """(slices, t): real images that were moved, in time or in space, to mend their slice."""
    is_resorted: bool = False
    """Its frames are no longer the input's, having been cut to one beat or brought into step."""
    heart_rate: float | None = None
    discarded: list[Discarded] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    carried: np.ndarray | None = None
    """Where the user gave masks: (slices, t, rows, columns) labels that follow them, by the input's own frames."""

    @property
    def is_pair(self) -> bool:
        """ED and ES alone, which tell nothing of time."""
        return self.study.frame_count == 2

    def ejection_fraction(self, label: int) -> float:
        return ejection_fraction(*self.sizes[label, [self.study.ed, self.study.es]])

    def stack(self, frame: int, like: Stack) -> Stack:
        return replace(like, voxels=self.study.layout.to_voxels(self.study.images)[..., frame])


def real_beat(model: Model, cine: Cine, options: Options, progress: Progress, drawn: Drawn | None = None) -> RealBeat:
    if options.ed_frame is not None and options.ed_frame >= cine.frame_count:
        raise InputError(
            f"There is no frame {options.ed_frame} in an input of {cine.frame_count}; frames count from 0."
        )
    study, discarded = _acquired(cine, options)
    layout = study.layout
    labelled, keys, misfits = _labelled(model, study, drawn, options.ed_frame, progress)

    mended = mend(labelled, frame_interval_s=cine.frame_interval_s)
    numbers = layout.in_file_order(np.arange(len(study.acquired)))
    discarded += [
        Discarded(slice=int(numbers[one.slice]), frames=list(map(int, one.frames)), reason=one.reason)
        for one in mended.discarded
    ]
    is_resorted = mended.free_running or mended.study.frame_count != cine.frame_count
    study = mended.study
    if model.config.spatial and not drawn:
        study = replace(study, labels=steadied(study))
    study, bridging = with_gaps_bridged(study)
    covers = 1.0 if is_resorted else options.covers or cine.covers or 1.0
    study = with_stand_ins(replace(study, times=covers * np.arange(study.frame_count) / study.frame_count))

    sizes, warnings = sizes_of(study), list[str]([*misfits, *mended.warnings, *_discard_notices(discarded)])
    lv = sizes[LV] * (study.acquired.sum(0) >= study.acquired.sum(0).max() / 2)
    ed = 0 if model.config.spatial and len(lv) > 2 and lv[0] >= _FIRST_FRAME_SHARE * lv.max() else int(lv.argmax())
    if keys and not is_resorted:
        if sizes[LV, key := max(keys, key=lambda frame: sizes[LV, frame])] >= _DRAWN_ED_SHARE * lv.max():
            ed = key
        elif options.ed_frame is None:
            sentence = (
                f"The mask belongs to frame {key}, which is not end-diastole, so its outlines were carried from there."
            )
            warnings.append(Notice("mask_not_at_ed", sentence))
    if study.acquired.any(1).sum() > study.acquired[:, ed].sum() and mended.study is not labelled:
        ed = mended.study.ed  # where the slices that were bad throughout keep their one image
    if options.ed_frame is not None and not is_resorted:
        if sizes[LV, options.ed_frame] < _LEAST_ED_SHARE * lv.max():
            sentence = f"Frame {options.ed_frame} is far from end-diastole: the LV is largest in frame {lv.argmax()}."
            warnings.append(Notice("ed_frame_not_largest", sentence))
        ed = options.ed_frame
    study = replace(study, ed=ed, es=int(sizes[LV].argmin()))
    rate = mended.heart_rate or _heart_rate(cine, options)
    warnings += [*bridging, *beat_warnings(study, sizes[LV])]
    return RealBeat(
        study, sizes, mended.altered, is_resorted, rate, discarded, warnings, labelled.labels if drawn else None
    )


def _labelled(
    model: Model, study: Study, drawn: Drawn | None, ed_frame: int | None, progress: Progress
) -> tuple[Study, list[int], list[Notice]]:
    """With the frames on which the user's masks were drawn, which the rest follow, and doubts about those masks."""
    layout, segmenter = study.layout, HeartSegmenter.of(model)
    first = to_planes(study.images[:, 0])
    try:
        if drawn or model.config.segmenter.any_size:
            pose = (
                find_heart(segmenter, first, layout).anatomy.pose
                if drawn
                else Pose.of(segmenter.find(first, layout.grid)[0], layout.grid)
            )
        else:
            pose = segmenter.locate(first, layout.grid)
    except NoHeartError:
        if not drawn:  # a mask is also the way past a heart that our segmenter misses
            raise
        pose = Pose.of(layout.to_slices(drawn.fullest_first[0]), layout.grid)
    study = replace(study, labels=label_frames(study, segmenter, pose, progress=progress))
    if not drawn:
        return study, [], []
    study = replace(study, labels=steadied(study))
    fullest = int(np.count_nonzero(study.labels == LV, axis=(0, 2, 3)).argmax())
    masks = placed(drawn, study, fullest if ed_frame is None else ed_frame)
    return replace(study, labels=carried(study, masks)), list(masks), _misfits(study, masks, fullest)


def _misfits(study: Study, masks: dict[int, np.ndarray], ed: int) -> list[Notice]:
    """The first that the segmenter contradicts, if it sees this heart at all. ED's is judged with the ED stack."""
    if any(is_seen(mask, study.labels[:, frame]) for frame, mask in masks.items()):
        for frame in sorted(masks.keys() - {ed}):
            real = study.acquired[:, frame]
            stacks = masks[frame][real], study.labels[real, frame], study.labels[:, ed]
            if real.any() and (warnings := other_mask_warnings(*stacks, f"frame {frame}")):
                return warnings
    return []


def _acquired(cine: Cine, options: Options) -> tuple[Study, list[Discarded]]:
    """Without the images that the reader missed, that are blank, or that the user names."""
    axis = cine.slice_axis
    table = np.moveaxis(cine.voxels, (axis, 3), (0, 1))
    acquired = np.ones(table.shape[:2], bool) if cine.acquired is None else cine.acquired.copy()
    named, discarded = np.zeros_like(acquired), []
    for slices, frames in selections.discarded(options.discard) if options.discard else ():
        if max(slices) >= len(named) or max(frames or [0]) >= cine.frame_count:
            raise InputError(
                f"The cine has {len(named)} slices and {cine.frame_count} frames, counted from 0, and the images to "
                "discard lie beyond them; check the numbers."
            )
        named[np.ix_(slices, frames or range(cine.frame_count))] = True
    for reason, cells in (("named", named), ("blank", blank_images(table))):
        for index in np.flatnonzero((cells := cells & acquired).any(1)).tolist():
            discarded.append(Discarded(slice=index, frames=np.flatnonzero(cells[index]).tolist(), reason=reason))
        acquired &= ~cells
    if not acquired.any():
        raise NoHeartError("No image of the cine is left, as all are blank or discarded; give the short-axis cine.")
    layout = Layout.of(cine.frame(int(acquired.sum(0).argmax())))
    return with_stand_ins(replace(Study.of(cine, layout), acquired=layout.in_file_order(acquired))), discarded


def _heart_rate(cine: Cine, options: Options) -> float | None:
    """A rate that was worked out from the frames' span is too fast, if they span only a part of the cycle."""
    if cine.heart_rate and cine.frame_interval_s and options.covers:
        is_span = abs(cine.frame_interval_s * cine.frame_count * cine.heart_rate / 60 - 1) < 0.02
        return round(cine.heart_rate * options.covers, 2) if is_span else cine.heart_rate
    return cine.heart_rate


def _discard_notices(discarded: list[Discarded]) -> list[Notice]:
    notices = []
    for reason in dict.fromkeys(one["reason"] for one in discarded if one["reason"] != "named"):
        members = [one for one in discarded if one["reason"] == reason]
        slices, count = sorted({one["slice"] for one in members}), sum(len(one["frames"]) for one in members)
        where = f"slice{'s' * (len(slices) > 1)} {', '.join(map(str, slices))}, counted from 0"
        sentence = f"{count} image{'s' * (count > 1)} ({where}) could not be used as given. {SENTENCES[reason]}"
        notices.append(Notice(f"images_{reason}", sentence))
    return notices
