"""Train the frozen stages once and then each entry, going on where an earlier run stopped."""

import hashlib
import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import yaml
from lightning_fabric import Fabric

from PhaseFlowCore.cohorts.cohort import read_cohort
from PhaseFlowCore.cohorts.seen_patients import SEEN_FILE, seen_patients_bytes
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.experiment.entries import Entry, Plan, plain
from PhaseFlowCore.experiment.folder import DESIGN_FILE, ExperimentFolder, patient_names
from PhaseFlowCore.experiment.methods import make_network, make_objective
from PhaseFlowCore.model.folder import CONFIG_FILE, FORMAT_VERSION, STAGE_FILES
from PhaseFlowCore.model.latent_flow import make_vae
from PhaseFlowCore.model.weight_files import weight_bytes
from PhaseFlowCore.training.motion_samples import MotionSamples
from PhaseFlowCore.training.observations import observations
from PhaseFlowCore.training.phase_stage import train_phase
from PhaseFlowCore.training.pipeline import train
from PhaseFlowCore.training.run import Run
from PhaseFlowCore.training.settings import load_recipe
from PhaseFlowCore.whole_files import write_whole

FROZEN_FILES = {stage: name for stage, name in STAGE_FILES.items() if stage != "motion"}


def train_experiment(
    data: Path,
    folder: ExperimentFolder,
    plan: Plan,
    fabric: Fabric,
    *,
    entries: Sequence[Entry],
    model: Path | None = None,
    cache: Path | None = None,
) -> None:
    """Train those of `entries` that are not finished. The frozen stages are `model`'s, or are trained first."""
    cohort, cache = read_cohort(data, plan.shared.training.seed), cache or folder.path / "cache"
    lent = {name: _lent(model / name) for name in (CONFIG_FILE, *FROZEN_FILES.values())} if model else {}
    digest = hashlib.sha256(b"".join(lent[name] for name in FROZEN_FILES.values())).hexdigest() if lent else None
    folder.adopt(plan, {"patients": patient_names(cohort), "frozen_stages": digest})

    if model and (model / SEEN_FILE).is_file():
        lent[SEEN_FILE] = _lent(model / SEEN_FILE)
    _put(folder.shared, lent)
    for stage, name in FROZEN_FILES.items():
        if not (folder.shared / name).exists():
            train(data, folder.shared, plan.shared, fabric, only=stage, cache=cache)
    for entry in entries:
        fabric.print(f"{entry.name}: {'already trained' if folder.finished(entry) else 'training'}")
        if not folder.finished(entry):
            _train_entry(entry, folder, Run(entry.design.recipe, cohort, folder.of(entry), cache, fabric))


def _train_entry(entry: Entry, folder: ExperimentFolder, run: Run) -> None:
    config = run.recipe.model
    files = {DESIGN_FILE: json.dumps(plain(entry.design)).encode()}
    files |= {name: (folder.shared / name).read_bytes() for name in FROZEN_FILES.values()}
    files[CONFIG_FILE] = yaml.safe_dump({"format_version": FORMAT_VERSION} | plain(run.recipe)).encode()
    files[SEEN_FILE] = seen_patients_bytes(run.network_patients + run.development_patients, folder.shared)
    _put(run.folder, files)
    if config.phase != load_recipe("compact", folder.shared / CONFIG_FILE).model.phase:
        write_whole(run.folder / STAGE_FILES["phase"], train_phase(run))

    samples = MotionSamples(observations(run, run.network_patients), config, augment=run.recipe.training.motion.augment)
    network = run.seeded(partial(make_network, entry.design))
    objective = make_objective(entry.design, network, run.trained(make_vae(config), "vae"))
    run.checkpoint("motion").parent.mkdir(parents=True, exist_ok=True)
    steps = run.fit("motion", objective, samples)

    parameters = sum(parameter.numel() for parameter in network.parameters() if parameter.requires_grad)
    effort = {"steps": steps, "parameters": parameters}
    write_whole(folder.weights(entry), weight_bytes(network))
    write_whole(folder.effort(entry), json.dumps(effort).encode())
    run.checkpoint("motion").unlink(missing_ok=True)


def _lent(path: Path) -> bytes:
    if not path.is_file():
        raise InputError(f"The model folder {path.parent} has no {path.name}; finish its training up to the VAE.")
    return path.read_bytes()


def _put(folder: Path, files: dict[str, bytes]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        if not (folder / name).exists():
            write_whole(folder / name, content)
