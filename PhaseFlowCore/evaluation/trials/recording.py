"""The part of a patient's cycle that was recorded, as a cine of its own. Nothing in it stands in for a real image."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy import ndimage

from PhaseFlowCore.engine.engine import Engine
from PhaseFlowCore.evaluation.metrics import fine_detail, psnr
from PhaseFlowCore.evaluation.scoring import Scores, heart_box
from PhaseFlowCore.evaluation.subjects import Given, Subject
from PhaseFlowCore.geometry.grids import Grid
from PhaseFlowCore.heart.layout import to_planes
from PhaseFlowCore.heart.pose import Pose
from PhaseFlowCore.heart.segmenting import HeartSegmenter
from PhaseFlowCore.heart.volumes import ejection_fraction
from PhaseFlowCore.imaging.stack import Cine
from PhaseFlowCore.inputs import Inputs
from PhaseFlowCore.results.result import Result
from PhaseFlowCore.vocabulary import LV

Box = tuple[slice, ...]
# A slice with less of the LV than this share of the largest one's is too easy to hide or spoil.
_LEAST_AREA_SHARE = 0.25
_FEWEST_SLICES = 4
# Room around the heart's box, for what moves into it.
_MARGIN_PIXELS = 8


@dataclass(frozen=True, eq=False)
class Recording:
    """Tables are (slices, t, rows, columns) within `box`, from ED on, and the engine gets them as they lie."""

    engine: Engine
    subject: Subject
    box: Box
    """Its slices, rows and columns in the cycle."""

    def cut(self, table: np.ndarray) -> np.ndarray:
        """From a table of the whole field."""
        return table[self.box[0], :, *self.box[1:]]

    @cached_property
    def acquired(self) -> np.ndarray:
        return np.asarray(self.cut(self.subject.cycle.observed).all((2, 3)))

    @cached_property
    def images(self) -> np.ndarray:
        return self.cut(self.subject.cycle.images) * self.acquired[..., None, None]

    @cached_property
    def ed_labels(self) -> np.ndarray:
        return self.cut(self.subject.cycle.labels)[:, 0]

    @cached_property
    def grid(self) -> Grid:
        return self.subject.cycle.layout.grid.window(*self.box[1:])

    @cached_property
    def heart(self) -> Box:
        return heart_box(self.ed_labels, self.grid)

    @cached_property
    def near_heart(self) -> tuple[slice, slice]:
        """The rows and columns in which the plain methods work."""
        rows, columns = (
            slice(max(0, side.start - _MARGIN_PIXELS), side.stop + _MARGIN_PIXELS) for side in self.heart[1:]
        )
        return rows, columns

    def random(self) -> np.random.Generator:
        """The same for the same patient, whatever the name or the company."""
        return np.random.default_rng(np.count_nonzero(self.ed_labels))

    @cached_property
    def two_slices(self) -> list[int]:
        """Drawn from those that show the LV well. None where too few do."""
        areas = np.count_nonzero(self.ed_labels == LV, axis=(1, 2)) * self.acquired.all(1)
        fit = np.flatnonzero(areas > _LEAST_AREA_SHARE * areas.max())
        return sorted(self.random().choice(fit, 2, replace=False).tolist()) if len(fit) >= _FEWEST_SLICES else []

    def completed(self, images: np.ndarray) -> Result:
        """`complete`, on a table whose blank images are the missing ones."""
        cine = Cine(images.transpose(3, 2, 0, 1), self.subject.cycle.layout.affine_of(self.grid), chosen_slice_axis=2)
        return Given(self.engine, Inputs(cine)).run("complete")

    @cached_property
    def clean(self) -> Result:
        return self.completed(self.images)

    def table_of(self, completed: Result) -> np.ndarray:
        """A cine that was mistaken for several beats, and cut, is stretched back over the frames."""
        count = self.images.shape[1]
        return completed.cine[..., np.arange(count) * completed.cine.shape[3] // count].transpose(2, 3, 1, 0)

    def kept(self, completed: Result) -> np.ndarray:
        """(slices, t): the images that it left as they were. A cine that was cut has none in its place."""
        return completed.is_real if completed.is_real.shape == self.acquired.shape else np.zeros_like(self.acquired)

    def score_images(self, made: np.ndarray, hidden: np.ndarray) -> Scores:
        """Of the (slices, t) `hidden` images of a table, around the heart."""
        slices, *plane = self.heart
        cells = (hidden & self.acquired)[slices]
        ours, real = (table[slices, :, *plane][cells] for table in (made, self.images))
        span = np.ptp(real)
        return {
            "psnr_db": float(np.mean([psnr(*pair) for pair in zip(ours / span, real / span, strict=True)])),
            "detail": fine_detail(ours) / fine_detail(real),
        }

    def ef_error(self, result: Result) -> Scores:
        return {"ef_error": abs(result.summary["ef_percent"] - self.clean.summary["ef_percent"])}

    def segmented_ef_error(self, made: np.ndarray) -> Scores:
        """For a method that has no labels: of its ED and ES as they are segmented, against the clean cine's."""
        return {"ef_error": abs(self._segmented_ef(made) - self._clean_segmented_ef)}

    @cached_property
    def _clean_segmented_ef(self) -> float:
        return self._segmented_ef(self.images)

    def _segmented_ef(self, images: np.ndarray) -> float:
        model, pose = self.engine.model, Pose.of(self.ed_labels, self.grid)
        segmenter = HeartSegmenter.of(model)
        stacks = [to_planes(images[:, frame]) for frame in (0, self.subject.cycle.es)]
        window = segmenter.window(stacks[0], self.grid, pose)
        labels = (segmenter.label(stack, self.grid, pose, window, mirror=False)[0] for stack in stacks)
        return ejection_fraction(*(np.count_nonzero(frame == LV) for frame in labels))


@lru_cache(maxsize=1)
def recording_of(engine: Engine, subject: Subject) -> Recording | None:
    """None without a cine that shows the LV whole in some slice."""
    cycle = subject.cycle
    if not cycle.whole.any():
        return None
    between = np.delete(cycle.observed, [0, cycle.es], 1).any(1)
    return Recording(engine, subject, ndimage.find_objects(between.astype(np.uint8))[0])
