"""From fields to the arrays of a result, a few frames at a time, so that memory grows no faster than the output."""

import numpy as np
import torch

from PhaseFlowCore.geometry.field import Field, Unit
from PhaseFlowCore.geometry.masks import label_counts
from PhaseFlowCore.geometry.warper import Warper
from PhaseFlowCore.heart.layout import Layout
from PhaseFlowCore.imaging.stack import DisplacementSequence
from PhaseFlowCore.motion.noise import Noise
from PhaseFlowCore.motion.spatial.rig import Rig
from PhaseFlowCore.motion.voxels import as_type, repeated
from PhaseFlowCore.vocabulary import Progress

# A CPU is quickest on what fits its cache, and a GPU on few, large calls.
_VOXELS_AT_ONCE = {"cpu": 400_000, "cuda": 20_000_000}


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
    moving = warper.moving(pulls).cpu().numpy()
    step, counts = max(1, _VOXELS_AT_ONCE[pulls.vectors.device.type] // moving.size), []
    for start in range(0, count, step):
        progress("Warping the frames", 0.75 + 0.25 * start / count)
        frames = slice(start, start + step)
        sources = warper.sources(pulls[frames])
        np.copyto(cine_box[frames], as_type(warper.images(sources), cine.dtype), where=moving)
        labels_box[frames] = moved = warper.labels(sources).cpu().numpy()
        counts.append(label_counts(moved))
    cine[..., input_frame] = anchor.stack.voxels
    return cine, labels, np.concatenate(counts, 1) + still


def renoise(cine: np.ndarray, rig: Rig, pulls: Field, input_frame: int, seed: int | None) -> None:
    """Make each frame of `cine` but the input again, from the stack without its noise and with noise of its own."""
    anchor, noise = rig.anchor, Noise(rig.anchor.planes)
    warper = Warper(noise.clean, anchor.anatomy.labels, anchor.anatomy.grid, rig.grid.plane)
    table, planes = anchor.layout.to_table(cine), noise.clean.clone()
    for frame in set(range(len(pulls))) - {input_frame}:
        planes[:, 0, *warper.box] = warper.images(warper.sources(pulls[[frame]]))[0]
        table[:, frame] = as_type(noise.added(planes, seed, frame)[:, 0], cine.dtype)


def saved_fields(from_ed: Field, layout: Layout) -> tuple[DisplacementSequence, float]:
    """The pull-backs in the patient's millimetres, and the share of their points that fold."""
    affine, vectors = layout.affine_of(from_ed.grid.plane), from_ed.in_unit(Unit.VOXELS).vectors
    in_patient = torch.einsum("tkcji,dc->tkjid", vectors, vectors.new_tensor(affine[:3, :3])).cpu().numpy()
    folded = float((from_ed.determinant() <= 0).float().mean())
    return DisplacementSequence(in_patient.transpose(3, 2, 1, 0, 4), affine), folded
