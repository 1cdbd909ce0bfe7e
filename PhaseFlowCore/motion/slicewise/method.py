"""Make every frame of the cine, one at a time, so that memory grows no faster than the output."""

import numpy as np
import torch
from torch import Tensor, nn

from PhaseFlowCore.heart.anchor import Anchor
from PhaseFlowCore.imaging.stack import DisplacementSequence
from PhaseFlowCore.model.latent_flow import MotionModel
from PhaseFlowCore.model.loaded import Model
from PhaseFlowCore.motion.beat import Beat
from PhaseFlowCore.motion.method import Frames
from PhaseFlowCore.motion.slicewise.deformation import Deformer
from PhaseFlowCore.motion.slicewise.key_fields import KeyFrames, frame_places
from PhaseFlowCore.motion.voxels import as_type, repeated
from PhaseFlowCore.vocabulary import LABEL_COUNT, Progress


class SlicewiseWarp:
    def __init__(self, model: Model, anchor: Anchor, network: nn.Module | None = None) -> None:
        """`network` makes the fields in place of the model's own."""
        if not isinstance(network := network or model.motion, MotionModel):
            raise ValueError("The model has only its frozen stages, and no network was given.")
        self._model, self._network, self._anchor, self._keys = model, network, anchor, KeyFrames(model, anchor)
        self._deformer = Deformer(anchor, self._keys.view, model.config, model.device)

    def frames(self, beat: Beat, count: int, progress: Progress) -> Frames:
        config, deformer = self._model.config, self._deformer
        cycle = deformer.cycle(self._keys.run(self._network, beat))
        pinned = config.phase.kind == "closed" and config.view.frame_spacing == "phase"
        es_key = config.view.frames // 2 if pinned else deformer.strongest_key(cycle)
        if config.ef_control or beat.ef_source == "user":
            cycle = deformer.scaled_to(cycle, es_key, beat.lv_ef)
        return _render(
            self._anchor, deformer, cycle, *frame_places(beat.template, count, es_key, config.view), progress
        )


def _render(
    anchor: Anchor, deformer: Deformer, cycle: Tensor, phases: np.ndarray, places: np.ndarray, progress: Progress
) -> Frames:
    """The frames at `places` between the key velocities of `cycle`. Frame 0 is the input, copied."""
    ed, layout, frames = anchor.stack, anchor.layout, len(places)
    cine = repeated(ed.voxels, frames)
    labels = np.zeros(cine.shape, np.uint8, order="F")
    cine_box, labels_box = (layout.to_slices(array)[:, deformer.box[0], deformer.box[1]] for array in (cine, labels))
    layout.to_slices(labels)[..., 0] = anchor.anatomy.labels
    counts = np.zeros((LABEL_COUNT, frames), int)
    counts[1:] = _count(labels[..., 0])
    if (still := counts[1:, :1] - _count(labels_box[..., 0])).any():  # a heart larger than the view
        labels[..., 1:] = labels[..., :1].copy(order="F")

    affine = layout.affine_of(deformer.grid)
    pixel_to_ras = cycle.new_tensor(affine[:3, :2].T)
    vectors = np.zeros((frames, layout.shape[0], *deformer.grid.shape, 3), np.float32)
    on_grid, folds = torch.from_numpy(vectors).flatten(2, 3), 0
    for frame, place in enumerate(places[1:], start=1):
        progress("Warping the frames", 0.75 + 0.25 * frame / frames)
        key = min(int(place), len(cycle) - 2)
        displacement, determinant = deformer.displacement(torch.lerp(cycle[key], cycle[key + 1], float(place - key)))
        image, moved_labels, moving = deformer.moved(displacement)
        np.copyto(cine_box[..., frame], as_type(image, cine.dtype), where=moving.cpu().numpy())
        labels_box[..., frame] = on_host = moved_labels.cpu().numpy()
        counts[1:, frame, None] = still + _count(on_host)
        on_grid[frame] = (displacement.flatten(2).mT @ pixel_to_ras).cpu()
        folds += int(np.count_nonzero(determinant.cpu().numpy() <= 0))

    sequence = DisplacementSequence(vectors.transpose(3, 2, 1, 0, 4), affine)
    return Frames(cine, labels, sequence, counts, phases, folds / (vectors.size / 3))


def _count(labels: np.ndarray) -> np.ndarray:
    """(3, 1) voxels of each structure."""
    return np.array([[np.count_nonzero(labels == label)] for label in range(1, LABEL_COUNT)])
