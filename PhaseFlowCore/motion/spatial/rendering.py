"""From fields to the arrays of a result, a few frames at a time, so that memory grows no faster than the output."""

import numpy as np

from PhaseFlowCore.geometry.constants import few
from PhaseFlowCore.geometry.field import Field
from PhaseFlowCore.geometry.masks import label_counts
from PhaseFlowCore.heart.layout import Layout
from PhaseFlowCore.imaging.stack import DisplacementSequence
from PhaseFlowCore.model.device import in_parts
from PhaseFlowCore.motion.noise import Noise
from PhaseFlowCore.motion.spatial.rig import Rig
from PhaseFlowCore.motion.voxels import as_type, repeated
from PhaseFlowCore.vocabulary import Progress

_VOXELS_AT_ONCE = 8_000_000


def render(rig: Rig, pulls: Field, input_frame: int, progress: Progress) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The (x, y, z, t) cine and labels, and the labels' (4, t) counts. `input_frame` is the rig's own stack, copied."""
    anchor, warper, count = rig.anchor, rig.warper, len(pulls)
    cine = repeated(anchor.stack.voxels, count)
    labels = np.zeros(cine.shape, np.uint8, order="F")
    cine_box, labels_box = (anchor.layout.to_table(array).swapaxes(0, 1)[..., *warper.box] for array in (cine, labels))
    own = anchor.anatomy.labels
    still = label_counts(own[None]) - label_counts(own[None, :, *warper.box])
    if still.any():  # a label far from the heart, as a user's mask may hold
        anchor.layout.to_table(labels)[...] = own[:, None]
    box = as_type(anchor.planes[:, 0, *warper.box], cine.dtype)
    is_exact = np.array_equal(box, cine_box[0])  # else float32 has rounded it, or stands in for NaN

    def draw(frames: slice) -> np.ndarray:
        progress("Warping the frames", 0.75 + 0.25 * frames.start / count)
        images, moved = warper.warp(pulls[frames])
        values = as_type(images, cine.dtype)
        np.copyto(cine_box[frames], values, where=is_exact or values != box)
        labels_box[frames] = moved_labels = moved.cpu().numpy()
        return label_counts(moved_labels)

    counts = in_parts(draw, count, max(1, _VOXELS_AT_ONCE // box.size))
    cine[..., input_frame] = anchor.stack.voxels
    return cine, labels, np.concatenate(counts, 1) + still


def renoise(cine: np.ndarray, rig: Rig, pulls: Field, input_frame: int, seed: int | None) -> None:
    """Make each frame of `cine` but the input again, from the stack without its noise and with noise of its own."""
    anchor, noise = rig.anchor, Noise(rig.anchor.planes)
    warper = rig.warper_of(noise.clean, anchor.anatomy.labels)
    table, planes = anchor.layout.to_table(cine), noise.clean.clone()
    for frame in set(range(len(pulls))) - {input_frame}:
        planes[:, 0, *warper.box] = warper.warp(pulls[frame : frame + 1])[0][0].cpu()
        table[:, frame] = as_type(noise.added(planes, seed, frame)[:, 0], cine.dtype)


def saved_fields(from_ed: Field, layout: Layout) -> tuple[DisplacementSequence, float]:
    """The pull-backs in the patient's millimetres, unfolded, and the share of their points that fold even so."""
    affine, from_ed = layout.affine_of(from_ed.grid.plane), from_ed.unfolded()
    in_patient = (from_ed.vectors.movedim(2, -1) @ few(affine[:3, :3].T, from_ed.vectors)).cpu().numpy()
    return DisplacementSequence(in_patient.transpose(3, 2, 1, 0, 4), affine), from_ed.folded_fraction or 0.0
