"""All the DATA folders of one command."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from PhaseFlowCore.cohorts.case_names import case_names
from PhaseFlowCore.cohorts.cases import Case
from PhaseFlowCore.cohorts.cohort import Cohort, read_cohort
from PhaseFlowCore.cohorts.curves import CurveCohort, TimedCurve, holds_curves, read_curves
from PhaseFlowCore.cohorts.patient import Patient
from PhaseFlowCore.cohorts.splits import DEVELOPMENT
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.vocabulary import GROUPS


@dataclass(frozen=True)
class Data:
    cohorts: tuple[Cohort, ...]
    curve_cohorts: tuple[CurveCohort, ...] = ()

    def curves(self, *splits: str) -> list[TimedCurve]:
        return [curve for cohort in self.curve_cohorts for curve in cohort.curves(*splits)]

    def patients(self, *splits: str) -> list[Patient]:
        return [patient for cohort in self.cohorts for patient in cohort.patients(*splits)]

    @property
    def group_cohort(self) -> Cohort | None:
        """The one whose names a model's groups take: the first that has all five, else the first that has any."""
        named = [cohort for cohort in self.cohorts if diagnosed(cohort)]
        return next((cohort for cohort in named if cohort.has_groups), named[0] if named else None)


def diagnosed(cohort: Cohort) -> list[Patient]:
    """Its patients of train and val to whom experts gave one of the five groups' names."""
    return [one for one in cohort.patients(*DEVELOPMENT) if one.disease in GROUPS and not one.model_labelled]


def read_data(roots: Sequence[Path], seed: int, label: Callable[[Path], list[Patient]] | None = None) -> Data:
    """No image is opened, except by `label`, which gives the model-labelled patients of a folder."""
    for place, root in enumerate(roots):
        if not root.is_dir():
            raise InputError(f"{root} is not a folder; give a folder of patients in ACDC's or M&Ms' layout.")
        if any(root.samefile(other) for other in roots[:place]):
            raise InputError(f"{root} is given twice; give each cohort once.")
    names = case_names([Case(root, {}) for root in roots])
    cohorts, timed = [], []
    for root, name in zip(roots, names, strict=True):
        if holds_curves(root):
            timed.append(replace(read_curves(root, seed), name=name))
        else:
            cohorts.append(replace(read_cohort(root, seed, label(root) if label else ()), name=name))
    return Data(tuple(cohorts), tuple(timed))
