import yaml

from PhaseFlowCore.cli.main import main
from PhaseFlowCore.model.folder import STAGE_FILES


def train(data, model, *flags):
    cohorts = data if isinstance(data, list) else [data]
    return main(["train", *map(str, cohorts), "-o", str(model), "--device", "cpu", *map(str, flags)])


def write_config(path, base=None, model=None, **schedule):
    config = yaml.safe_load(base.read_text()) if base else {"training": {}, "model": model or {}}
    for stage in ("locator", "segmenter", "vae", "motion"):
        config["training"][stage] = config["training"].get(stage, {}) | schedule
    path.write_text(yaml.safe_dump(config))
    return path


def contents(model):
    return {stage: (model / name).read_bytes() for stage, name in STAGE_FILES.items() if (model / name).exists()}


def everything_in(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}
