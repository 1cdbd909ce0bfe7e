"""An ED stack and an ES stack as one study, once they are known to be of one heart and in that order."""

from dataclasses import replace

import numpy as np

from PhaseFlowCore.engine.real_beat import RealBeat
from PhaseFlowCore.errors import InputError, NoHeartError
from PhaseFlowCore.heart.anchor import Anchor
from PhaseFlowCore.heart.checks.beat import beat_warnings
from PhaseFlowCore.heart.checks.masks import other_mask_warnings
from PhaseFlowCore.heart.checks.pairing import chest_warnings, mass_warnings
from PhaseFlowCore.heart.checks.phase import ed_warnings
from PhaseFlowCore.heart.checks.slices import with_gaps_bridged
from PhaseFlowCore.heart.segmenting import HeartSegmenter
from PhaseFlowCore.heart.stand_ins import sizes_of
from PhaseFlowCore.heart.study import Study
from PhaseFlowCore.imaging.placing import on_grid_of
from PhaseFlowCore.imaging.stack import Cine, Stack
from PhaseFlowCore.notices import Notice
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM

_LEAST_CHANGE = 0.03


def es_beside(ed: Stack, es: Stack | Cine) -> Stack:
    """`es` on the grid of `ed`."""
    if isinstance(es, Cine):
        raise InputError("The ES stack has several frames; give one frame, or give the cine to complete or measure.")
    try:
        return replace(ed, voxels=on_grid_of(ed, es).voxels, trigger_ms=es.trigger_ms, synthetic=es.synthetic)
    except InputError as error:
        raise InputError(f"The ES stack is not of the same scan: {error}") from error


def paired(anchor: Anchor, es: Stack, segmenter: HeartSegmenter, mask: np.ndarray | None = None) -> RealBeat:
    """Its frames are the anchor and `es`, in that order; its `ed` is 1 where they were given the wrong way round."""
    layout, anatomy = anchor.layout, anchor.anatomy
    planes = layout.planes(es.voxels)
    warnings = list[str](chest_warnings(anchor, planes[:, 0].numpy()))
    at_es = None if mask is None else layout.to_slices(mask)
    try:
        found = segmenter.around(planes, layout.grid, anatomy.pose)[0]
    except NoHeartError:
        if at_es is None:
            raise
    else:
        warnings += [] if at_es is None else other_mask_warnings(at_es, found, anatomy.labels, "ES")
    labels = np.stack([anatomy.labels, found if at_es is None else at_es], 1)
    images = np.stack([layout.to_slices(stack.voxels) for stack in (anchor.stack, es)], 1)
    study = Study(layout, images, np.ones(images.shape[:2], bool), np.array([0, 0.5]), labels, es=1)
    study, bridging = with_gaps_bridged(study)
    first, second = (sizes := sizes_of(study))[LV]
    if abs(first - second) < _LEAST_CHANGE * first:
        raise InputError(
            "The LV is as large in the ES stack as in the ED stack, as if one phase were given twice; check both."
        )
    warnings += [*bridging, *beat_warnings(study, sizes[LV]), *mass_warnings(*sizes[MYOCARDIUM])]
    warnings += ed_warnings(anchor.closeup, takes_phase=False)
    return RealBeat(
        replace(study, ed=int(second > first), es=int(second < first)), sizes, ~study.acquired, warnings=warnings
    )


def two_frame_warnings(anchor: Anchor, cine: Cine, real: RealBeat) -> list[Notice]:
    """A cine of ED and ES alone was put together by hand, and has no third frame by which a stray one would show."""
    other = anchor.layout.planes(cine.voxels[..., 1 - real.study.ed])[:, 0].numpy()
    return [*chest_warnings(anchor, other), *mass_warnings(*real.sizes[MYOCARDIUM, [real.study.ed, 1 - real.study.ed]])]
