"""A trained entry as a method that evaluation can run."""

import hashlib
from functools import partial
from pathlib import Path
from typing import cast

from torch import nn

from PhaseFlowCore.engine.engine import Engine
from PhaseFlowCore.evaluation.protocols import Protocol
from PhaseFlowCore.evaluation.subjects import Method
from PhaseFlowCore.experiment.entries import Entry
from PhaseFlowCore.experiment.folder import ExperimentFolder
from PhaseFlowCore.experiment.methods import make_network
from PhaseFlowCore.experiment.painted import predict_painted
from PhaseFlowCore.experiment.rivals.vae_decoder import DecodedFlow, LatentFlow
from PhaseFlowCore.model.folder import STAGE_FILES
from PhaseFlowCore.model.latent_flow import MotionModel, make_vae
from PhaseFlowCore.model.loaded import Model
from PhaseFlowCore.model.weight_files import load_weights


def load_entry(folder: ExperimentFolder, entry: Entry, device: str) -> Model:
    """A model whose `motion` is the entry's network, which may give changes of the image in place of fields."""
    path, config = folder.of(entry), entry.design.recipe.model
    network: nn.Module = load_weights(make_network(entry.design), folder.weights(entry))
    if isinstance(network, LatentFlow):
        network = DecodedFlow(network, load_weights(make_vae(config), path / STAGE_FILES["vae"]))
    files = [path / name for stage, name in STAGE_FILES.items() if stage != "motion"] + [folder.weights(entry)]
    fingerprint = hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()[:16]
    return Model.around(cast(MotionModel, network), path, config, fingerprint, device)


def contestant(entry: Entry, model: Model, protocol: Protocol) -> Method:
    if isinstance(model.motion, MotionModel):
        return Method(entry.name, entry.title, partial(protocol.predict, Engine(model)))
    return Method(entry.name, entry.title, partial(predict_painted, model, protocol), segmented=True)
