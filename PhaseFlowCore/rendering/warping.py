"""Draw a whole beat by warping one stack, a few frames at a time, so that memory grows no faster than the output."""

from dataclasses import replace

import numpy as np
import torch

from PhaseFlowCore.methods.interface import Motion, Predictor
from PhaseFlowCore.model.device import in_parts
from PhaseFlowCore.rendering.noise import Noise
from PhaseFlowCore.study.labels import box_around
from PhaseFlowCore.study.layout import as_type
from PhaseFlowCore.study.study import Study
from PhaseFlowCore.vocabulary import Progress

_VOXELS_AT_ONCE = 3_000_000


def warped_beat(
    study: Study, predictor: Predictor, motion: Motion, progress: Progress, table: np.ndarray | None = None
) -> Study:
    """Return the beat that `motion` makes of a study's one frame. That frame is kept bit for bit, at its own phase.

    The images are written into `table`, if one is given.
    """
    assert motion.from_input is not None
    pulls, own, count = motion.from_input, motion.input_frame, len(motion.from_input)
    beat, labels = study.spread(np.array([own]), count, table), predictor.stack.anatomy.labels
    images, is_shown = beat.images.swapaxes(0, 1), study.record.has_image[:, 0]
    # In the file's order, each copy is one block of memory.
    voxels, box = study.layout.to_voxels(beat.images), predictor.warper.box
    voxels[...] = voxels[..., own, None].copy(order="F")
    heart = box_around(labels.max(0) > 0)
    beat.labels[..., *heart] = labels[:, None, *heart]  # a user's mask may reach beyond the box that moves
    still = as_type(predictor.stack.planes[:, 0, *box], images.dtype)
    is_exact = np.array_equal(still, images[0, :, *box])  # else float32 has rounded it, or replaced what is missing

    def draw(frames: slice) -> None:
        progress("Warping the frames", 0.75 + 0.1 * frames.start / count)
        warped, moved = predictor.warper.warp(pulls[frames])
        values = as_type(warped, images.dtype)
        np.copyto(images[frames, :, *box], values, where=is_exact or (values != still) & is_shown[:, None, None])
        beat.labels.swapaxes(0, 1)[frames, :, *box] = moved.cpu().numpy()

    if motion.painted:
        beat.images[...] = as_type(torch.from_numpy(motion.painted[0]), images.dtype)
        beat.labels[...] = motion.painted[1]
    else:
        in_parts(draw, count, count if pulls.vectors.is_cuda else max(1, _VOXELS_AT_ONCE // still.size))
    beat.images[:, own], beat.labels[:, own] = study.images[:, 0], labels
    is_new = np.arange(count) != own
    record = beat.record.updated(is_new, labels="predicted").updated(is_shown[:, None] & is_new, origin="predicted")
    return replace(beat, record=record.updated(record["labels"] == "", labels="interpolated"))


def renew_noise(beat: Study, predictor: Predictor, motion: Motion, seed: int | None) -> None:
    """Draw each predicted image of a `warped_beat` again, in place, from the denoised stack and with new noise."""
    assert motion.from_input is not None
    noise, is_new = Noise(predictor.stack.planes, seed), beat.record["origin"] == "predicted"
    warper, planes = predictor.warper_of(noise.clean), noise.clean
    for frame in np.flatnonzero(is_new.any(0)).tolist():
        planes[:, 0, *warper.box] = warper.warp(motion.from_input[frame : frame + 1])[0][0].cpu()
        images = as_type(noise.added(planes, frame)[:, 0], beat.images.dtype)
        beat.images[is_new[:, frame], frame] = images[is_new[:, frame]]
