"""Train the frozen stages once and then each entry, going on where an earlier run stopped."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

from lightning_fabric import Fabric

from PhaseFlowCore.cohorts.data import read_data
from PhaseFlowCore.cohorts.seen_patients import SEEN_FILE, seen_patients_bytes
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.experiment.entries import Entry, Plan
from PhaseFlowCore.experiment.folder import DESIGN_FILE, EFFORT_FILE, FROZEN_FILES, ExperimentFolder
from PhaseFlowCore.experiment.methods import make_network, make_objective
from PhaseFlowCore.locks import LOCK, locked
from PhaseFlowCore.model.checksums import checksum
from PhaseFlowCore.model.folder import CONFIG_FILE, STAGE_FILES, ModelFolder, write_config
from PhaseFlowCore.model.latent_flow import make_vae
from PhaseFlowCore.model.schema import plain
from PhaseFlowCore.model.weight_files import weight_bytes
from PhaseFlowCore.training.intake import check_training_data
from PhaseFlowCore.training.motion_samples import MotionSamples
from PhaseFlowCore.training.observations import observations
from PhaseFlowCore.training.phase_stage import train_phase
from PhaseFlowCore.training.pipeline import train_stages
from PhaseFlowCore.training.run import Run
from PhaseFlowCore.training.settings import Recipe, stored_recipe
from PhaseFlowCore.whole_files import write_whole


def train_experiment(
    roots: Sequence[Path],
    folder: ExperimentFolder,
    plan: Plan,
    fabric: Fabric,
    *,
    entries: Sequence[Entry],
    model: Path | None = None,
    cache: Path | None = None,
) -> None:
    """Train those of `entries` that are not finished. The frozen stages are `model`'s, or are trained first.

    Processes may share the folder: each waits for whatever it needs that another is training.
    """
    data, cache = read_data(roots, plan.shared.training.seed), cache or folder.path / "cache"
    check_training_data(data, plan.shared.training)
    lent = _lent(model) if model else {}
    digest = hashlib.sha256(b"".join(lent[name] for name in FROZEN_FILES.values())).hexdigest() if lent else None
    folder.adopt(plan, data, digest)

    with _own(folder.shared):
        _put(folder.shared, lent)
        for stage, name in FROZEN_FILES.items():
            if not (folder.shared / name).exists():
                train_stages(Run(plan.shared, data, folder.shared, cache, fabric), only=stage)
    for entry in entries:
        with _own(folder.of(entry)):
            fabric.print(f"{entry.name}: {'already trained' if folder.finished(entry) else 'training'}")
            if not folder.finished(entry):
                _train_entry(entry, folder, Run(entry.design.recipe, data, folder.of(entry), cache, fabric))


def _own(folder: Path) -> AbstractContextManager[None]:
    folder.mkdir(parents=True, exist_ok=True)
    return locked(folder / LOCK)


def _train_entry(entry: Entry, folder: ExperimentFolder, run: Run) -> None:
    config, shared = run.recipe.model, ModelFolder.read(folder.shared)
    shared.verify(FROZEN_FILES.values())
    files = {DESIGN_FILE: json.dumps(plain(entry.design)).encode()}
    files |= {name: (shared.path / name).read_bytes() for name in FROZEN_FILES.values()}
    files[SEEN_FILE] = seen_patients_bytes(run.fitted_patients, shared.path)
    _put(run.folder, files)
    if _timing(run.recipe) != _timing(stored_recipe(shared.path)):
        write_whole(run.folder / STAGE_FILES["phase"], train_phase(run))

    augment = run.recipe.training.motion.augment
    samples = MotionSamples(observations(run, run.network_patients), run.recipe, augment=augment)
    network = run.seeded(partial(make_network, entry.design))
    objective = make_objective(entry.design, network, run.trained(make_vae(config), "vae"))
    run.checkpoint("motion").parent.mkdir(parents=True, exist_ok=True)
    steps = run.fit("motion", objective, samples)

    parameters = sum(parameter.numel() for parameter in network.parameters() if parameter.requires_grad)
    write_whole(folder.weights(entry), weight_bytes(network))
    checksums = {name: checksum(run.folder / name) for name in (*FROZEN_FILES.values(), folder.weights(entry).name)}
    write_config(run.folder, run.recipe, shared.groups, checksums)
    write_whole(run.folder / EFFORT_FILE, json.dumps({"steps": steps, "parameters": parameters}).encode())
    run.checkpoint("motion").unlink(missing_ok=True)


def _timing(recipe: Recipe) -> tuple[object, ...]:
    """What the templates depend on."""
    return recipe.model.phase, recipe.training.template_splits, recipe.training.template_curves


def _lent(model: Path) -> dict[str, bytes]:
    names = [CONFIG_FILE, *FROZEN_FILES.values()]
    if missing := [name for name in names if not (model / name).is_file()]:
        raise InputError(f"The model folder {model} has no {missing[0]}; finish its training up to the VAE.")
    ModelFolder.read(model).verify(FROZEN_FILES.values())
    return {name: (model / name).read_bytes() for name in (*names, SEEN_FILE) if (model / name).is_file()}


def _put(folder: Path, files: dict[str, bytes]) -> None:
    for name, content in files.items():
        if not (folder / name).exists():
            write_whole(folder / name, content)
