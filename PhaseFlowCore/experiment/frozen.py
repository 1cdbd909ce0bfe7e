"""The stages that entries share: lent by a model, or trained once."""

import hashlib
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from PhaseFlowCore.cohorts.seen_patients import SEEN_FILE
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.locks import LOCK, locked
from PhaseFlowCore.model.config import ModelConfig
from PhaseFlowCore.model.folder import CONFIG_FILE, ModelFolder, stage_files
from PhaseFlowCore.training.pipeline import train_stages
from PhaseFlowCore.training.run import Run
from PhaseFlowCore.whole_files import write_whole

Files = dict[str, bytes]
_LATER = "later"
"""The subfolder for stages that only some entries have, as the VAE of a slicewise one among spatial ones."""


def frozen_files(config: ModelConfig) -> dict[str, str]:
    return {stage: name for stage, name in stage_files(config).items() if stage != "motion"}


def lent_files(model: Path, config: ModelConfig) -> tuple[Files, str]:
    """Those stages of `config` that this kind of `model` has, with its records; and a hash of the stages."""
    stored = ModelFolder.read(model)
    names = [name for stage, name in frozen_files(config).items() if stage in stage_files(stored.config)]
    if missing := [name for name in names if not (model / name).is_file()]:
        raise InputError(f"The model folder {model} has no {missing[0]}; finish its training up to the motion.")
    stored.verify(names)
    files = {name: (model / name).read_bytes() for name in (CONFIG_FILE, *names, SEEN_FILE) if (model / name).is_file()}
    return files, hashlib.sha256(b"".join(files[name] for name in names)).hexdigest()


def train_shared(shared: Run, lent: Files) -> None:
    _complete(shared, lent, list(frozen_files(shared.recipe.model)))


def shared_files(shared: Run, config: ModelConfig) -> Files:
    """Every frozen stage of `config`. What the `shared` recipe lacks is trained now, unless it has been."""
    own, wanted = frozen_files(shared.recipe.model), frozen_files(config)
    files = _read(shared.folder, list(own.values()))
    if lacking := [stage for stage in wanted if stage not in own]:
        model = replace(shared.recipe.model, spatial=None, pooled_priors=not shared.recipe.model.pooled_priors)
        later = replace(shared, recipe=replace(shared.recipe, model=model), folder=shared.folder / _LATER)
        _complete(later, {wanted[stage]: files[wanted[stage]] for stage in ("locator", "segmenter")}, lacking)
        files |= _read(later.folder, [wanted[stage] for stage in lacking])
    return {name: files[name] for name in wanted.values()}


def owned(folder: Path) -> AbstractContextManager[None]:
    """Waits for any other process that is at work in it."""
    folder.mkdir(parents=True, exist_ok=True)
    return locked(folder / LOCK)


def put(folder: Path, files: Files) -> None:
    for name, content in files.items():
        if not (folder / name).exists():
            write_whole(folder / name, content)


def _complete(run: Run, given: Files, stages: list[str]) -> None:
    with owned(run.folder):
        put(run.folder, given)
        for stage in stages:
            if not (run.folder / run.stages[stage]).exists():
                train_stages(run, only=stage)


def _read(folder: Path, names: list[str]) -> Files:
    ModelFolder.read(folder).verify(names)
    return {name: (folder / name).read_bytes() for name in names}
