"""Accept a data set for training, or refuse it before the first step."""

from PhaseFlowCore.cohorts.data import Data
from PhaseFlowCore.cohorts.splits import DEVELOPMENT
from PhaseFlowCore.cohorts.verification import leaks, verify
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.training.progress import tracked
from PhaseFlowCore.training.settings import TrainingSettings

_LEAST_PATIENTS = 2


def check_training_data(data: Data, settings: TrainingSettings, *, show: bool = True) -> None:
    patients = data.patients(*DEVELOPMENT)
    verify(data, tracked(patients, "verifying", len(patients), show=show))
    if len(data.patients(*settings.network_splits)) < _LEAST_PATIENTS:
        raise InputError(
            f"The data has fewer than {_LEAST_PATIENTS} patients to train on; add some, or mend its split."
        )
    if found := leaks(data):
        raise InputError(f"The model would learn from its own test, as {', and '.join(found)}; keep each in one place.")
