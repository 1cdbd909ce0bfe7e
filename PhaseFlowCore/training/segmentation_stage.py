"""Train the locator, which finds the heart in the whole field, or the segmenter, which labels it."""

from functools import partial

from torch import Tensor, nn

from PhaseFlowCore.model.weight_files import weight_bytes
from PhaseFlowCore.networks.segmenter import Segmenter
from PhaseFlowCore.training.losses import segmentation_losses
from PhaseFlowCore.training.run import Run
from PhaseFlowCore.training.segmentation_samples import SegmentationSamples, prepare_labelled_slices


class _Objective(nn.Module):
    def __init__(self, network: Segmenter) -> None:
        super().__init__()
        self.network = network

    def forward(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        return segmentation_losses(self.network(batch["image"]), batch["masks"])


def train_segmentation(run: Run, stage: str) -> bytes:
    config, segmenter = getattr(run.recipe.model, stage), run.recipe.model.segmenter
    # A segmenter learns nothing from its own labels.
    patients = [patient for patient in run.network_patients if not patient.model_labelled]
    if not patients and (inherited := run.inherited(stage)):
        return inherited
    prepare = partial(prepare_labelled_slices, segmenter=segmenter)
    cases = run.cached(
        f"labels-{segmenter.spacing_mm * segmenter.size:g}{'-any' * segmenter.any_size}", patients, prepare
    )
    augment = getattr(run.recipe.training, stage).augment
    network = run.initial(partial(Segmenter, config.widths), stage)
    run.fit(
        stage, _Objective(network), SegmentationSamples(cases, config, whole_field=stage == "locator", augment=augment)
    )
    return weight_bytes(network)
