"""Run the command train, and look into what it leaves."""

import yaml
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from PhaseFlowCore import synthesize
from PhaseFlowCore.cli.main import main
from PhaseFlowCore.methods.config import STAGE_FILES
from PhaseFlowCore.study.labels import dice
from Testing.cohorts import ES, FRAMES, TINY, phantom_patient, rewrite

TINY_SPATIAL = TINY.with_name("tiny_spatial.yaml")
SPATIAL_NETWORKS = "locator", "segmenter", "motion", "appearance"
COMPACT = "--preset", "compact", "--config", TINY


def train(data, model, *flags):
    cohorts = data if isinstance(data, list) else [data]
    return main(["train", *map(str, cohorts), "-o", str(model), "--device", "cpu", *map(str, flags)])


def write_config(path, base=None, model=None, stages=("locator", "segmenter", "motion"), **schedule):
    """Write the settings of `base`, or of `model`, with the same `schedule` for all `stages`."""
    config = yaml.safe_load(base.read_text()) if base else {"training": {}, "model": model or {}}
    for stage in stages:
        config["training"][stage] = config["training"].get(stage, {}) | schedule
    path.write_text(yaml.safe_dump(config))
    return path


def contents(model):
    return {stage: (model / name).read_bytes() for stage, name in STAGE_FILES.items() if (model / name).exists()}


def everything_in(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def logged(model, stage, loss):
    events = EventAccumulator(str(model / "training" / stage)).Reload().Scalars(f"{stage}/{loss}")
    return [event.value for event in events]


def assert_moves_a_new_heart(model, **options):
    """Check a model's beat against a phantom that it has not seen, and return the result."""
    _, phantom = phantom_patient(5)
    result = synthesize(phantom.cine.frame(0), model=model, frames=FRAMES, device="cpu", **options)
    ed, es, ours = phantom.cine.voxels[..., 0], phantom.cine.voxels[..., ES].astype(float), result.summary["es_frame"]
    assert dice(result.labels[..., 0] == 3, phantom.labels[..., 0] == 3) > 0.85
    assert dice(result.labels[..., ours] == 2, phantom.labels[..., ES] == 2) > 0.65
    assert ((result.cine[..., ours] - es) ** 2).mean() < 0.55 * ((ed - es) ** 2).mean()
    return result


def label_partly(cohort):
    """Keep only the LV's cavity in the labels of a cohort in ACDC's layout, and say so."""
    for path in cohort.glob("*/*_gt.nii.gz"):
        rewrite(path, lambda labels: labels * (labels == 3))
    for path in cohort.glob("*/Info.cfg"):
        path.write_text(path.read_text() + "Labelled: LV\n")
    return cohort
