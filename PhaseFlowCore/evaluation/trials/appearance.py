"""The trial of the picture at ES: the generated one beside the pure warp."""

from functools import lru_cache

from PhaseFlowCore.evaluation.perceptual import CROP_MM, FOLDS, Crops, es_crops, streaks
from PhaseFlowCore.evaluation.protocols import true_efs
from PhaseFlowCore.evaluation.scoring import Scores, score_es_image
from PhaseFlowCore.evaluation.subjects import Subject
from PhaseFlowCore.evaluation.trials.measurements import FRAMES, remeasured
from PhaseFlowCore.evaluation.trials.trial import OURS, Rows, Trial
from PhaseFlowCore.pipeline.engine import Engine
from PhaseFlowCore.results.result import Result
from PhaseFlowCore.vocabulary import LV

_APPEARANCES = {OURS: "generated", "warp": "warp"}


@lru_cache(maxsize=1)
def _beats(engine: Engine, subject: Subject) -> dict[str, Result]:
    """Return each method's beat from the ED image and the true EFs."""
    options = {"frames": FRAMES, **true_efs(runner := subject.runner(engine), subject)}
    return {name: runner.run("synthesize", appearance=kind, **options) for name, kind in _APPEARANCES.items()}


def _crops(engine: Engine, subject: Subject) -> dict[str, Crops]:
    cycle = subject.cycle
    return {
        name: es_crops(
            cycle, *(cycle.layout.to_slices(one[..., beat.summary["es_frame"]]) for one in (beat.cine, beat.labels))
        )
        for name, beat in _beats(engine, subject).items()
    }


def _appearance(engine: Engine, subject: Subject) -> Rows:
    cycle = subject.cycle
    if not (cycle.labels[:, cycle.es] == LV).any():
        return {}
    crops = _crops(engine, subject)

    def scores(name: str, beat: Result) -> Scores:
        error = remeasured(engine, beat).summary["ef_percent"] - beat.summary["ef_percent"]
        found = score_es_image(cycle, cycle.layout.to_slices(beat.cine[..., beat.summary["es_frame"]]))
        return found | {"streaks": streaks(crops[name]), "remeasured_ef_error": abs(error), "remeasured_ef_bias": error}

    return {name: scores(name, beat) for name, beat in _beats(engine, subject).items()}


APPEARANCE = Trial(
    "appearance",
    "The picture at ES",
    "From the ED image and the true EFs. Streaks are the wall's fine detail around the ring over that across it, "
    f"relative to the real image's. LPIPS, FID, KID and the probe see a crop of {CROP_MM} mm in each slice with LV "
    "cavity at ES. FID is biased upwards with so few crops, so compare it only between these rows, which have the same "
    f"ones. The probe is a ridge classifier on FID's features, in {FOLDS} folds by patient; 50% is chance. The EF "
    "that measure finds in the cine is against that of the cine's own labels. A model that does not generate warps in "
    "both rows.",
    (
        *("streaks", "lpips", "lpips_ratio", "fid", "fid_ratio", "kid", "probe_accuracy", "es_gain_db", "es_detail"),
        *("remeasured_ef_error", "remeasured_ef_bias"),
    ),
    _appearance,
    {OURS: "Generated", "warp": "Pure warp"},
    _crops,
)
