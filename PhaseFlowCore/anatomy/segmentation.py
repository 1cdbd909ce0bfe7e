"""Find the heart in the whole field, and label every image of a study in a view around it."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from PhaseFlowCore.anatomy.anatomy import USUAL_RADIUS_MM, Anatomy, Pose
from PhaseFlowCore.errors import NoHeartError
from PhaseFlowCore.geometry.grids import Grid, few, resample
from PhaseFlowCore.geometry.masks import to_labels
from PhaseFlowCore.model.device import in_batches
from PhaseFlowCore.model.settings import SegmenterConfig
from PhaseFlowCore.model.weights import load_weights
from PhaseFlowCore.networks.segmenter import Segmenter
from PhaseFlowCore.study.labels import box_around, dilated, largest_pieces, without_holes
from PhaseFlowCore.study.layout import Layout, intensity_window, look, to_planes, window_within
from PhaseFlowCore.study.record import Record
from PhaseFlowCore.study.study import Study
from PhaseFlowCore.vocabulary import ARTEFACTS, LV, MYOCARDIUM, RV, Progress, quietly

NO_HEART = (
    "No heart was found in the image; give a short-axis cardiac MRI stack that shows the left ventricle, or your own "
    "labels with --mask."
)

_BATCH_SLICES, _RESAMPLED_AT_ONCE = 10, 32
_CAVITIES = LV - 1, RV - 1
"""The LV's and the RV's places among the masks."""
# A pose further than this from the last guess is outside what the segmenter mostly saw, and earns another look.
_POSE_TOLERANCE, _POSE_TOLERANCE_RADIANS, _SIZE_TOLERANCE = 0.2, 0.45, 0.18
# Where no heart is found with confidence, a child's is looked for, magnified.
_ZOOMS, _CONFIDENT = (1.0, 1.8), 0.88
_SCALE_RANGE = (0.35, 1.6)
# With fewer frames than this, the heart itself changes too much from one to the next to average over them.
_FEWEST_SMOOTHED = 12
# A basal cavity that changes by this fraction of its largest area in one frame has jumped, and has not moved.
_ABRUPT, _LEAST_CHANGE = 0.3, 0.08
_BASAL_FRACTION = 0.4
# Two frames are no neighbours in time if the LV differs between them by this fraction of its stroke volume.
_SEAM = 0.5
_CLOSED_RING = 0.75


class Evidence:
    """Where each kind of doubt lies along the last axis of `Study.evidence`. Each pair is of the LV and the RV."""

    UNCERTAIN = slice(0, 2)
    """The millilitres of cavity that the network's probabilities leave open."""
    DISAGREEMENT = slice(2, 4)
    """The millilitres by which it differs from a mirrored pass or, in a cine, from the frames on either side, and
    those of its islands, holes and jumps."""
    ARTEFACTS = slice(4, 4 + len(ARTEFACTS))
    """The probability of each of ARTEFACTS."""
    SIZE = ARTEFACTS.stop


class Located(NamedTuple):
    """Where a heart lies in one stack."""

    pose: Pose
    confidence: float
    """The segmenter's mean probability for the pixels of the LV and its wall."""


class HeartSegmenter:
    """The locator and the segmenter. Planes are float32 (slices, 1, rows, columns) on the host, in any units."""

    def __init__(self, configs: tuple[SegmenterConfig, SegmenterConfig], networks: tuple[Segmenter, Segmenter]) -> None:
        (self._locator_config, self._config), (self._locator, self._segmenter) = configs, networks
        self._device = next(self._segmenter.parameters()).device

    @classmethod
    def load(cls, folder: Path, locator: SegmenterConfig, segmenter: SegmenterConfig, device: Any) -> "HeartSegmenter":
        """Load both networks from a model folder onto a device."""
        first, second = (
            load_weights(make_segmenter(config), folder / f"{stage}.safetensors").fused().to(device)
            for stage, config in (("locator", locator), ("segmenter", segmenter))
        )
        return cls((locator, segmenter), (first, second))

    def locate(self, planes: Tensor, layout: Layout) -> Located:
        """Find the heart in one stack. Raises NoHeartError if nothing resembles an LV."""
        found = []
        for zoom in _ZOOMS:
            with suppress(NoHeartError):
                found.append(self._refined(planes, layout, self._rough_pose(planes, layout, zoom)))
                if found[-1].confidence >= _CONFIDENT:
                    break
        if not found:
            raise NoHeartError(NO_HEART)
        return max(found, key=lambda attempt: attempt.confidence)

    def label_stack(self, planes: Tensor, layout: Layout, pose: Pose | None = None) -> np.ndarray:
        """Return the (slices, rows, columns) labels of one stack. Without a `pose`, the heart is located first."""
        record = Record.empty(layout.numbers, 1).updated(origin="acquired")
        study = Study(layout, planes.numpy(), layout.empty_table(1, np.uint8), record, np.zeros(1))
        return self.label(study, pose or self.locate(planes, layout).pose).labels[:, 0]

    def label(self, study: Study, pose: Pose, reference: int = 0, progress: Progress = quietly) -> Study:
        """Return the study with labels and evidence for every image that it has.

        One pose serves all frames. So does the intensity window of the frame `reference`, unless there are only two.
        """
        layout, view, has_image = study.layout, segmenter_view(pose, self._config), study.record.has_image
        box = layout.grid.covering(view)
        images = self._views(study, view, box, reference)
        # A cine's frames are mirrored in turn, so that averaging over time also averages over the two directions.
        is_cine = study.frame_count >= _FEWEST_SMOOTHED
        is_mirrored = (np.arange(study.frame_count) - reference) % study.frame_count % 2 == 1
        neighbours = _neighbours(len(images), pose.neighbour_step(layout.gap_mm))
        labels = layout.empty_table(study.frame_count, np.uint8)
        evidence = np.zeros((*has_image.shape, Evidence.SIZE), np.float32)
        to_ml = view.spacing.prod() * layout.gap_mm / 1000
        # A short table goes through the network at once, and a cine slice by slice.
        for slices in np.arange(len(images)).reshape(-1, 1 if is_cine else len(images)):
            progress("Segmenting the heart", 0.45 * slices[0] / len(images))
            rows, frames = np.nonzero(has_image[slices])
            if not rows.size:
                continue
            cells = slices[rows], frames
            slabs = _slabs(images, neighbours[cells[0]], frames)
            masks, apart, artefacts = self._two_passes(slabs, is_mirrored[frames] & is_cine, frames, study.frame_count)
            uncertain = torch.stack([torch.minimum(masks[:, at], 1 - masks[:, at]).sum((1, 2)) for at in _CAVITIES], 1)
            evidence[cells] = torch.cat([to_ml * uncertain, to_ml * apart, artefacts], 1).cpu().numpy()
            # A CPU looks first for the part of the view that is not background.
            held = view if masks.is_cuda else view.window(*box_around(masks.sum(1).amax(0).numpy() >= 0.5, 1))
            target = layout.grid.window(*(part := layout.grid.covering(held)))
            found = [to_labels(resample(some, view, target)) for some in masks.split(_RESAMPLED_AT_ONCE)]
            labels[*cells, *part] = torch.cat(found).cpu().numpy()
            del slabs, masks  # those of a long cine take hundreds of megabytes
        heart = box_around(labels[..., *box].max((0, 1)) > 0, 1)
        pixel_ml = layout.grid.spacing.prod() * layout.gap_mm / 1000
        evidence[..., Evidence.DISAGREEMENT] += pixel_ml * _tidy(labels[..., *box][..., *heart], has_image)
        labelled = replace(
            study, labels=labels, record=study.record.updated(has_image, labels="model"), evidence=evidence
        )
        return with_gradual_base(labelled, pose) if is_cine else labelled

    def _two_passes(
        self, slabs: Tensor, is_mirrored: np.ndarray, frames: np.ndarray, count: int
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the mean masks of two passes, the (n, 2) pixels of LV and RV by which they differ, and the artefacts.

        The second pass is mirrored or, for the `frames` of one slice of a cine of `count`, is that of their neighbours.
        """
        images, slabs = slabs[:, 0], slabs.to(self._device)
        masks, artefacts = self._predict(self._segmenter, slabs, is_mirrored)
        if count < _FEWEST_SMOOTHED:
            others = self._predict(self._segmenter, slabs, ~is_mirrored)[0]
        else:
            others, is_linked = _between_neighbours(masks, images, frames, count)
            if (is_alone := ~is_linked).any() and masks.max() > 0.5:
                others[is_alone] = self._predict(self._segmenter, slabs[is_alone], ~is_mirrored[is_alone])[0]
        apart = masks.sum((2, 3)) - others.sum((2, 3))
        return (others + masks).div_(2), torch.stack([apart[:, at] for at in _CAVITIES], 1).abs(), artefacts.clone()

    def _views(self, study: Study, view: Grid, box: tuple[slice, slice], reference: int) -> Tensor:
        """Return the (slices, t, size, size) images as the network sees them. A missing one is black."""
        grid, has_image = study.layout.grid, study.record.has_image
        images, window = torch.zeros(*has_image.shape, *view.shape), window_within(study.planes(reference), grid, view)
        for frame in np.flatnonzero(has_image.any(0)).tolist():
            if study.frame_count == 2 and frame != reference:  # two stacks may have been scaled apart
                planes = study.planes(frame)
                images[:, frame] = look(planes, grid, view, window_within(planes, grid, view))[:, 0]
            else:
                planes = to_planes(study.images[:, frame, *box][has_image[:, frame]])
                images[has_image[:, frame], frame] = look(planes, grid.window(*box), view, window)[:, 0]
        return images.mul_(torch.from_numpy(has_image)[..., None, None])

    def _rough_pose(self, planes: Tensor, layout: Layout, zoom: float) -> Pose:
        grid, spacing = layout.grid, self._locator_config.spacing_mm / zoom
        columns, rows = np.ceil(grid.extent * grid.spacing / spacing).astype(int).tolist()
        whole_field = Grid(grid.centre, spacing * np.eye(2), (rows, columns))
        images = look(planes, grid, whole_field, intensity_window(planes.numpy()[..., ::2, ::2]))
        step = Pose(grid.centre, 0.0, USUAL_RADIUS_MM / zoom).neighbour_step(layout.gap_mm)
        return self._pose_in(self._locator, images, whole_field, step).pose

    def _refined(self, planes: Tensor, layout: Layout, pose: Pose) -> Located:
        for _ in range(3):
            view = segmenter_view(pose, self._config)
            images = look(planes, layout.grid, view, window_within(planes, layout.grid, view))
            found = self._pose_in(self._segmenter, images, view, pose.neighbour_step(layout.gap_mm))
            guess, pose = pose, found.pose
            if (
                np.linalg.norm(pose.centre - guess.centre) < _POSE_TOLERANCE * guess.radius_mm
                and abs(np.angle(np.exp(1j * (pose.angle - guess.angle)))) < _POSE_TOLERANCE_RADIANS
                and abs(np.log(pose.radius_mm / guess.radius_mm)) < _SIZE_TOLERANCE
            ):
                break
        return found

    def _pose_in(self, network: Segmenter, images: Tensor, view: Grid, step: int) -> Located:
        slabs = _slabs(images, _neighbours(len(images), step), np.zeros(len(images), int))
        masks, _ = self._predict(network, slabs, np.zeros(len(images), bool))
        labels, sureness = torch.stack([to_labels(masks).float(), masks[:, 1:].amax(1)]).cpu().numpy()
        if not ((labels := main_parts(labels.astype(np.uint8))) == LV).any():
            raise NoHeartError(NO_HEART)
        return Located(Pose.of(labels, view), float(sureness[labels >= MYOCARDIUM].mean()))

    def _predict(self, network: Segmenter, slabs: Tensor, is_mirrored: np.ndarray) -> tuple[Tensor, Tensor]:
        """Return the (n, 3, size, size) probabilities of the structures, and the (n, 6) of the artefacts."""

        def probabilities(batch: Tensor, flags: Tensor) -> Tensor:
            def mirrored(planes: Tensor) -> Tensor:
                return torch.where(flags, planes.flip(2), planes) if is_mirrored.any() else planes

            logits, artefacts = network(mirrored(batch[:, : network.inputs]))
            artefacts = functional.pad(artefacts.float().sigmoid(), (0, len(ARTEFACTS) - artefacts.shape[1]))
            return torch.cat([mirrored(logits.float().softmax(1)[:, 1:]).flatten(1), artefacts], 1)

        slabs = slabs.to(self._device)
        flags = few(is_mirrored, slabs).bool().view(-1, 1, 1, 1)
        flat = in_batches(probabilities, _BATCH_SLICES, slabs, flags, bfloat16=True)
        return flat[:, : -len(ARTEFACTS)].unflatten(1, (3, *slabs.shape[2:])), flat[:, -len(ARTEFACTS) :]


def make_segmenter(config: SegmenterConfig) -> Segmenter:
    """Build an untrained locator or segmenter."""
    return Segmenter(config.widths, config.neighbours, config.artefacts)


def segmenter_view(pose: Pose, config: SegmenterConfig) -> Grid:
    """Return the grid on which the segmenter sees a heart, which fills it alike whatever its size."""
    return pose.view(config.spacing_mm * float(np.clip(pose.radius_mm / USUAL_RADIUS_MM, *_SCALE_RANGE)), config.size)


def _neighbours(count: int, step: int) -> np.ndarray:
    """Return (slices, 3): each slice and those on either side, or -1 where the stack has ended."""
    indices = np.arange(count)[:, None] + [0, -step, step]
    return np.where((indices >= 0) & (indices < count), indices, -1)


def _slabs(images: Tensor, neighbours: np.ndarray, frames: np.ndarray) -> Tensor:
    """Gather (n, 3, size, size) from (slices, t, size, size) `images`, for (n, 3) `neighbours` and (n,) `frames`."""
    return images[neighbours, frames[:, None]].mul_(torch.from_numpy(neighbours >= 0)[..., None, None])


def _between_neighbours(masks: Tensor, images: Tensor, frames: np.ndarray, count: int) -> tuple[Tensor, np.ndarray]:
    """Return the mean of the masks before and after each of one slice's `frames`, and which frames have both.

    A neighbour counts only if its image is close, so that nothing is averaged across a seam or an irregular beat.
    """
    coarse = functional.avg_pool2d(images[:, None], 8).flatten(1)
    distances, own = torch.cdist(coarse, coarse).numpy(), np.arange(len(frames))
    before, after = np.roll(own, 1), np.roll(own, -1)
    is_linked = ((frames[after] - frames) % count == 1) & (distances[own, after] <= 0.6 * distances.max(1))
    has_both = is_linked & is_linked[before]
    return masks[np.where(has_both, before, own)].add_(masks[np.where(has_both, after, own)]).div_(2), has_both


def _tidy(labels: np.ndarray, has_image: np.ndarray) -> np.ndarray:
    """Make each structure of (slices, t, rows, columns) `labels` one piece with no holes, in place.

    It returns how many pixels of the LV and of the RV that changed, (slices, t, 2).
    """
    planes = labels.copy()
    for frame, slices in enumerate(has_image.T):  # a missing image cuts nothing off
        if slices.any():
            planes[slices, frame] = main_parts(labels[slices, frame])
    changes = np.zeros((*has_image.shape, 2), int)
    for index, own in enumerate(planes):  # slice by slice, as it needs many times their memory
        box = box_around(own.any(0), 2)
        own[:, *box] = in_one_piece(own[:, *box])
        for place, cavity in enumerate((LV, RV)):
            changes[index, :, place] = np.count_nonzero((own == cavity) != (labels[index] == cavity), axis=(1, 2))
    labels[...] = planes
    return changes


def in_one_piece(labels: np.ndarray) -> np.ndarray:
    """Return (n, rows, columns) labels in which each structure is one piece with no holes, in every plane.

    A wall that nearly encloses its cavity is closed, since a thin infarcted wall is narrower than a pixel.
    """
    cavity, wall = without_holes(largest_pieces(labels == LV)), labels == MYOCARDIUM
    rim = dilated(cavity) & ~cavity
    is_ring = np.count_nonzero(rim & wall, axis=(1, 2)) >= _CLOSED_RING * np.count_nonzero(rim, axis=(1, 2))
    # The rim touches itself only at corners, so it is thickened where it closes a gap.
    gaps = rim & ~wall & is_ring[:, None, None]
    wall = largest_pieces((wall | dilated(gaps) | cavity) & ~(cavity & ~is_ring[:, None, None]))
    left = without_holes(largest_pieces(wall | cavity))
    right = without_holes(largest_pieces((labels == RV) & ~left)) & ~left
    return (RV * right + MYOCARDIUM * left + (LV - MYOCARDIUM) * (cavity & left)).astype(np.uint8)


def main_parts(labels: np.ndarray) -> np.ndarray:
    """Return (slices, rows, columns) labels without the islands that lie apart from each ventricle."""
    left = _main_part(labels >= MYOCARDIUM, favoured=labels == LV, weight=3)
    heart = _main_part(left | (labels == RV), favoured=left, weight=100)
    return labels * (left | _main_part(heart & (labels == RV)))


def _main_part(mask: np.ndarray, favoured: np.ndarray | None = None, weight: int = 0) -> np.ndarray:
    """Keep the heaviest connected part, and any sizeable one in line with it that a spoiled slice has cut off."""
    parts, count = ndimage.label(mask)
    if count < 2:
        return mask
    sizes = np.bincount(parts[mask], None if favoured is None else 1 + weight * favoured[mask])
    in_line = np.zeros(count + 1, bool)
    in_line[parts[:, (parts == sizes.argmax()).any(0)]] = True
    return (in_line & (sizes > 0.15 * sizes.max()))[parts]


def with_gradual_base(study: Study, pose: Pose) -> Study:
    """Let each ventricle leave and enter its basal slices gradually, as the valve plane moves through them.

    The network tends to label such a slice wholly or not at all. Where its area jumps, the area is smoothed over time,
    and the outline of a nearby frame is cut to that area. It writes to the study's labels and evidence.
    """
    if study.evidence is None or not study.areas[LV].any():
        return study
    labels, grid, gap_mm = study.labels[..., *study.box], study.layout.grid.window(*study.box), study.layout.gap_mm
    anatomy = Anatomy(labels[:, study.areas[LV].sum(0).argmax()], grid, gap_mm)
    is_basal, has_image = anatomy.depth_mm < _BASAL_FRACTION * anatomy.length_mm, study.record.has_image
    body = ~is_basal @ np.array(list(map(_over_all_frames, study.areas[LV], has_image)))
    # Where the whole LV jumps, the frames are no smooth beat, and smoothing would hide that.
    if np.sort(np.abs(body - np.roll(body, 1)))[-2] > _SEAM * np.ptp(body):
        return study
    lateral = grid.to_mm(np.indices(grid.shape)[::-1].transpose(1, 2, 0)) @ [np.cos(pose.angle), np.sin(pose.angle)]
    for index in np.flatnonzero(is_basal & (has_image.mean(1) > 0.5)):
        for place, cavity in enumerate((LV, RV)):
            areas = _over_all_frames(study.areas[cavity, index], has_image[index])
            changes = (_gradual(areas, body) - areas) * has_image[index]
            if not (frames := np.flatnonzero(np.abs(changes) > _LEAST_CHANGE * areas.max())).size:
                continue
            # The outflow tract enters the LV from the septum. The RV stays longest where it is most often labelled.
            often = ndimage.gaussian_filter(
                (labels[index] == cavity).mean(0), 0.1 * pose.radius_mm / grid.spacing[::-1]
            )
            _resize(labels[index], cavity, frames, (areas + changes)[frames], lateral if cavity == LV else often)
            doubt_ml = np.abs(changes) * grid.spacing.prod() * gap_mm / 1000
            study.evidence[index, :, Evidence.DISAGREEMENT.start + place] += doubt_ml
    return replace(study)  # without the areas that were cached before the change


def _over_all_frames(areas: np.ndarray, has_image: np.ndarray) -> np.ndarray:
    """Return one slice's (t,) areas, interpolated where it has no image."""
    frames = np.flatnonzero(has_image)
    return np.interp(np.arange(len(areas)), frames, areas[frames], period=len(areas)) if frames.size else 0.0 * areas


def _gradual(areas: np.ndarray, body: np.ndarray) -> np.ndarray:
    """Return a basal slice's (t,) areas without their jumps. `body` is the size of the rest of the LV."""
    # A cine that stops short of the cycle has a seam, wherever it starts, and nothing is smoothed across that.
    steps, reach = np.abs(body - np.roll(body, 1)), len(areas) / 25
    is_open = steps.max() > _SEAM * np.ptp(body)
    start, ends = int(steps.argmax()) * is_open, cast(Any, "nearest" if is_open else "wrap")
    if np.abs(areas - np.roll(areas, 1))[(np.arange(len(areas)) != start) | ~is_open].max() <= _ABRUPT * areas.max():
        return areas
    smooth = ndimage.median_filter(np.roll(areas, -start), 1 + 2 * max(round(reach), 1), mode=ends)
    smooth = np.roll(ndimage.gaussian_filter1d(smooth, 1.2 * reach, mode=ends), start)
    return smooth * (smooth > _LEAST_CHANGE * areas.max())


def _resize(labels: np.ndarray, cavity: int, frames: np.ndarray, areas: np.ndarray, rank: np.ndarray) -> None:
    """Give a cavity these `areas` in these `frames` of one slice's (t, rows, columns) labels, in place.

    Its outline, with the LV's wall, is that of the nearest frame with enough, cut to the pixels of highest `rank`.
    """
    own, members = labels.copy(), (MYOCARDIUM, LV) if cavity == LV else (RV,)
    sizes = np.count_nonzero(own == cavity, axis=(1, 2))
    for frame, area in zip(frames, np.minimum(areas.round().astype(int), sizes.max()), strict=True):
        apart = np.abs(np.arange(len(own)) - frame)
        donor = own[np.where(sizes >= area, np.minimum(apart, len(own) - apart), np.inf).argmin()]
        least = np.sort(rank[donor == cavity])[-area] if area else np.inf
        rest = np.where(np.isin(own[frame], members), 0, own[frame])
        is_kept = np.isin(donor, members) & (rank >= least) & (rest == 0)
        labels[frame] = in_one_piece(np.where(is_kept, donor, rest)[None])[0]
