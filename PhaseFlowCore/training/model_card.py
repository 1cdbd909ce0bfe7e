"""The model card that training starts, for its owner to complete."""

from PhaseFlowCore.cohorts.splits import in_usual_order
from PhaseFlowCore.training.run import Run
from PhaseFlowCore.version import __version__
from PhaseFlowCore.vocabulary import SYNTHETIC_NOTICE


def model_card(run: Run) -> str:
    patients = run.network_patients
    return f"""# PhaseFlow model

{SYNTHETIC_NOTICE}

{"Fine-tuned" if run.source else "Trained"} by PhaseFlow {__version__} with the settings in `config.yaml`.
The networks learned from {len(patients)} patients, {sum(patient.model_labelled for patient in patients)} of them
model-labelled. {len(run.data.patients("test"))} test patients were held out.
{_groups(run)}

The weights carry the terms of the data that they were trained on (for ACDC, CC BY-NC-SA 4.0). Before sharing them, add
the data's source and credit here, and the figures from `phaseflow evaluate DATA -o DIR --model THIS_FOLDER`.
"""


def _groups(run: Run) -> str:
    if cohort := run.group_cohort:
        names = ", ".join(in_usual_order({patient.disease for patient in run.prior_patients}))
        return f"Its groups mean what the cohort {cohort.name} means by {names}."
    return "Its groups are those of the model that it started from." if run.source else "Its groups are all alike."
