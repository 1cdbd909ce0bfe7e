"""What the trials share: their scores, and the recorded cine from which images are hidden or spoiled."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

import numpy as np
from scipy import ndimage

from PhaseFlowCore.anatomy.anatomy import Pose
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.evaluation.backbones import NOT_ASKED, Backbones, described
from PhaseFlowCore.evaluation.perceptual import Crops, PerceptualTally
from PhaseFlowCore.evaluation.scoring import Scores, fine_detail, heart_box, psnr
from PhaseFlowCore.evaluation.sheets import CaseScores, MethodScores, Sheet
from PhaseFlowCore.evaluation.subjects import Runner, Subject
from PhaseFlowCore.geometry.grids import Grid
from PhaseFlowCore.imaging.stack import Cine
from PhaseFlowCore.pipeline.engine import Engine
from PhaseFlowCore.pipeline.inputs import Inputs
from PhaseFlowCore.results.result import Result
from PhaseFlowCore.study.labels import ejection_fraction
from PhaseFlowCore.study.layout import Layout, to_planes
from PhaseFlowCore.vocabulary import LV

OURS = "phaseflow"
Rows = dict[str, Scores]
"""By method."""


@dataclass(frozen=True)
class Trial:
    """One way of giving a patient to the engine, with the table that reports it."""

    name: str
    title: str
    note: str
    metrics: tuple[str, ...]
    """Those that its table shows."""
    run: Callable[[Engine, Subject], Rows]
    """It gives nothing for a patient who lacks what it needs."""
    methods: dict[str, str] = field(default_factory=dict)
    """The titles of the rows after ours, by name."""
    crops: Callable[[Engine, Subject], dict[str, Crops]] | None = None
    """Each method's pictures, for LPIPS and FID. Their ratios are to the last method's."""


class TrialScores:
    """Collect one trial's scores in one cohort."""

    def __init__(self, trial: Trial, engine: Engine, backbones: Backbones | str = NOT_ASKED) -> None:
        self.trial, self.engine, self.backbones = trial, engine, backbones
        self.methods = {name: MethodScores(title) for name, title in ({OURS: "PhaseFlow"} | trial.methods).items()}
        self._tallies: dict[str, PerceptualTally] = {}

    def add(self, subject: Subject) -> None:
        """Run the trial on a subject. One whom the engine refuses counts as `refused`, and has no other score."""
        try:
            rows = self.trial.run(self.engine, subject)
            if rows and self.trial.crops and not isinstance(self.backbones, str):
                for method, crops in self.trial.crops(self.engine, subject).items():
                    tally = self._tallies.setdefault(method, PerceptualTally(self.backbones))
                    rows[method]["lpips"] = float(tally.add(crops.made, crops.real).mean())
        except InputError:
            rows = {OURS: {"refused": 1.0}}
        for method, scores in rows.items():
            scores = ({"refused": 0.0} if method == OURS else {}) | subject.drawn_only(scores)
            self.methods[method].cases.append(CaseScores(subject.patient.name, subject.patient.disease, scores))

    def sheet(self) -> Sheet:
        """Return the scores of the methods that have any."""
        pooled = {name: tally.pooled() for name, tally in self._tallies.items()}
        for name, scores in pooled.items():
            last = [*pooled.values()][-1]
            ratios = {
                f"{metric}_ratio": scores[metric] / last[metric] for metric in ("lpips", "fid") if last.get(metric)
            }
            self.methods[name].pooled = scores | ratios
        trial, methods = self.trial, {name: method for name, method in self.methods.items() if method.cases}
        note = f"{trial.note} {described(self.backbones)}" if trial.crops else trial.note
        return Sheet(trial.name, trial.title, note, (*trial.metrics, "refused"), methods)


# A slice with less of the LV than this fraction of the largest one's is too easy to hide or spoil.
_LEAST_AREA_FRACTION = 0.25
_FEWEST_SLICES = 4
# Room around the heart's box, for what moves into it.
_MARGIN_PIXELS = 8


@dataclass(frozen=True, eq=False)
class Recording:
    """The part of a patient's cycle that was recorded, as a cine of its own with no placeholders.

    Tables are (slices, t, rows, columns) within `box`, from ED on.
    """

    engine: Engine
    subject: Subject
    box: tuple[slice, ...]
    """Its slices, rows and columns in the cycle."""

    def cut(self, table: np.ndarray) -> np.ndarray:
        """Crop a table of the whole field."""
        return table[self.box[0], :, *self.box[1:]]

    @cached_property
    def acquired(self) -> np.ndarray:
        """Return the (slices, t) images that were recorded."""
        return np.asarray(self.cut(self.subject.cycle.observed).all((2, 3)))

    @cached_property
    def images(self) -> np.ndarray:
        """Return the recorded images, and blanks for the others."""
        return self.cut(self.subject.cycle.images) * self.acquired[..., None, None]

    @cached_property
    def ed_labels(self) -> np.ndarray:
        """Return the experts' (slices, rows, columns) labels of ED."""
        return self.cut(self.subject.cycle.labels)[:, 0]

    @cached_property
    def grid(self) -> Grid:
        """Return the pixel grid of one slice."""
        return self.subject.cycle.layout.grid.window(*self.box[1:])

    @cached_property
    def heart(self) -> tuple[slice, ...]:
        """Return the box in which images are scored."""
        return heart_box(self.ed_labels, self.grid)

    @cached_property
    def near_heart(self) -> tuple[slice, slice]:
        """Return the rows and columns in which the plain methods work."""
        rows, columns = (
            slice(max(0, side.start - _MARGIN_PIXELS), side.stop + _MARGIN_PIXELS) for side in self.heart[1:]
        )
        return rows, columns

    def random(self) -> np.random.Generator:
        """Return a generator that depends on the patient alone, and not on the name or the cohort."""
        return np.random.default_rng(np.count_nonzero(self.ed_labels))

    @cached_property
    def two_slices(self) -> list[int]:
        """Draw two of the slices that show the LV well, or none where too few do."""
        areas = np.count_nonzero(self.ed_labels == LV, axis=(1, 2)) * self.acquired.all(1)
        fit = np.flatnonzero(areas > _LEAST_AREA_FRACTION * areas.max())
        return sorted(self.random().choice(fit, 2, replace=False).tolist()) if len(fit) >= _FEWEST_SLICES else []

    def runner(self, images: np.ndarray) -> Runner:
        """Return a runner of a table whose blank images are the missing ones."""
        cine = Cine(images.transpose(3, 2, 0, 1), self.subject.cycle.layout.affine_of(self.grid), chosen_slice_axis=2)
        return Runner(self.engine, Inputs(cine))

    @cached_property
    def untouched(self) -> Runner:
        """Return a runner of the cine as it was recorded."""
        return self.runner(self.images)

    @cached_property
    def clean(self) -> Result:
        """Return the result of `complete` on the cine as it was recorded."""
        return self.untouched.run("complete")

    def table_of(self, completed: Result) -> np.ndarray:
        """Return a completed cine as a table. One that was mistaken for several beats is stretched back."""
        count = self.images.shape[1]
        return completed.cine[..., np.arange(count) * completed.cine.shape[3] // count].transpose(2, 3, 1, 0)

    def altered(self, completed: Result) -> np.ndarray:
        """Return the (slices, t) images that are not as they were given. In a cine that was cut, all are."""
        record = completed.record
        return record["origin"] != "acquired" if record.shape == self.acquired.shape else np.ones_like(self.acquired)

    def doubted(self, completed: Result) -> np.ndarray:
        """Return the (slices, t) images that are suspect or altered."""
        altered = self.altered(completed)
        return altered if altered.all() else altered | (completed.record["suspect"] != "")

    def score_images(self, table: np.ndarray, hidden: np.ndarray) -> Scores:
        """Score the (slices, t) `hidden` images of a table, around the heart."""
        slices, *plane = self.heart
        cells = (hidden & self.acquired)[slices]
        ours, real = (one[slices, :, *plane][cells] for one in (table, self.images))
        span = np.ptp(real)
        return {
            "psnr_db": float(np.mean([psnr(*pair) for pair in zip(ours / span, real / span, strict=True)])),
            "detail": fine_detail(ours) / fine_detail(real),
        }

    def ef_error(self, result: Result) -> Scores:
        """Compare a result's EF with the clean cine's."""
        return {"ef_error": abs(result.summary["ef_percent"] - self.clean.summary["ef_percent"])}

    def segmented_ef_error(self, table: np.ndarray) -> Scores:
        """Compare the EF of a table's ED and ES with the clean cine's, both as they are segmented."""
        return {"ef_error": abs(self._segmented_ef(table) - self._clean_segmented_ef)}

    @cached_property
    def _clean_segmented_ef(self) -> float:
        return self._segmented_ef(self.images)

    def _segmented_ef(self, images: np.ndarray) -> float:
        cycle, pose = self.subject.cycle, Pose.of(self.ed_labels, self.grid)
        layout = Layout((2, 1, 0), (), self.ed_labels.shape, cycle.layout.affine_of(self.grid))
        pose = replace(pose, centre=pose.centre - self.grid.centre)  # a layout's grid is centred on the origin
        stacks = (to_planes(images[:, frame]) for frame in (0, cycle.es))
        labels = (self.engine.model.segmenter.label_stack(stack, layout, pose) for stack in stacks)
        return ejection_fraction(*(np.count_nonzero(frame == LV) for frame in labels))


@lru_cache(maxsize=1)
def recording_of(engine: Engine, subject: Subject) -> Recording | None:
    """Return the subject's recording, or None without a cine that shows the LV whole in some slice."""
    cycle = subject.cycle
    if not cycle.whole.any():
        return None
    between = np.delete(cycle.observed, [0, cycle.es], 1).any(1)
    return Recording(engine, subject, ndimage.find_objects(between.astype(np.uint8))[0])
