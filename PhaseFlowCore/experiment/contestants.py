"""A trained entry as rows of the tables. Each is a method that the one engine runs."""

import hashlib
from dataclasses import dataclass, replace
from functools import partial

from PhaseFlowCore.engine.engine import Engine
from PhaseFlowCore.evaluation.protocols import PROBES, Protocol
from PhaseFlowCore.evaluation.subjects import Contestant
from PhaseFlowCore.experiment.folder import ExperimentFolder
from PhaseFlowCore.experiment.frozen import frozen_files
from PhaseFlowCore.experiment.methods import make_network
from PhaseFlowCore.experiment.painted import Painting, ThroughSegmenter
from PhaseFlowCore.experiment.plan import Entry
from PhaseFlowCore.experiment.rivals.direct_registration import DirectRegistration
from PhaseFlowCore.experiment.rivals.vae_decoder import DecodedFlow, LatentFlow
from PhaseFlowCore.model.folder import ModelFolder
from PhaseFlowCore.model.latent_flow import MotionModel
from PhaseFlowCore.model.loaded import Model
from PhaseFlowCore.model.spatial_flow import SpatialFlow
from PhaseFlowCore.model.weight_files import load_weights
from PhaseFlowCore.motion.method import Method
from PhaseFlowCore.motion.slicewise.method import SlicewiseWarp
from PhaseFlowCore.motion.spatial.method import SpatialWarp


@dataclass(frozen=True)
class Trained:
    entry: Entry
    model: Model
    """The entry's frozen stages."""
    method: Method
    paints: bool

    @classmethod
    def load(cls, folder: ExperimentFolder, entry: Entry, device: str) -> "Trained":
        stored, weights = ModelFolder.read(folder.of(entry)), folder.weights(entry)
        stored.verify(names := [*frozen_files(entry.design.recipe.model).values(), weights.name])
        network, config = load_weights(make_network(entry.design), weights).to(device), entry.design.recipe.model
        if isinstance(network, DirectRegistration):  # it has learned without noise
            config = replace(config, flow=replace(config.flow, noise_at_inference=False))
        fingerprint = hashlib.sha256(b"".join((stored.path / name).read_bytes() for name in names)).hexdigest()[:16]
        model = Model.frozen_stages(replace(stored, config=config), fingerprint, device)
        if isinstance(network, SpatialFlow):
            return cls(entry, replace(model, motion=network), SpatialWarp, paints=False)
        if isinstance(network, LatentFlow) and model.vae:
            return cls(entry, model, partial(Painting, network=DecodedFlow(network, model.vae)), paints=True)
        if isinstance(network, MotionModel):
            return cls(entry, model, partial(SlicewiseWarp, network=network), paints=False)
        return cls(entry, model, partial(Painting, network=network), paints=True)

    def contestant(self, protocol: Protocol) -> Contestant:
        """The other methods have neither a control of the EF nor draws."""
        probes = list(PROBES.values()) if self.entry.design.method == "phaseflow" else []
        predict = partial(protocol.predict, Engine(self.model, method=self.method), probes=probes)
        return Contestant(self.entry.name, self.entry.title, predict, segmented=self.paints)

    def through_segmenter(self, protocol: Protocol) -> Contestant:
        """Scored as the painters are. No entry can have its name."""
        predict = partial(protocol.predict, Engine(self.model, method=partial(ThroughSegmenter, method=self.method)))
        return Contestant(f"{self.entry.name}+segmenter", f"{self.entry.title}, segmented", predict, segmented=True)
