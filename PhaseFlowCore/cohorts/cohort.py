"""A folder of patients in ACDC's or M&Ms' layout, with its own split and its own names for diseases."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from PhaseFlowCore.cohorts.acdc import acdc_folders, read_patient
from PhaseFlowCore.cohorts.mnms import mnms_folders, mnms_split, read_mnms_patient, read_mnms_rows
from PhaseFlowCore.cohorts.patient import Patient
from PhaseFlowCore.cohorts.splits import SPLITS, stated_split, stratified_split
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.vocabulary import GROUPS


@dataclass(frozen=True)
class Cohort:
    name: str
    splits: Mapping[str, list[Patient]]
    faults: tuple[str, ...] = ()
    """Why some patients' frames are not known. They are in no split, and `verify` refuses the cohort."""

    def patients(self, *splits: str) -> list[Patient]:
        return [patient for split in dict.fromkeys(splits) for patient in self.splits[split]]

    @property
    def has_groups(self) -> bool:
        """Whether its names for diseases are the five groups'."""
        return any(patient.group and not patient.model_labelled for patient in self.patients(*SPLITS))

    def without_groups(self) -> "Cohort":
        splits = {split: [replace(one, group=None) for one in members] for split, members in self.splits.items()}
        return replace(self, splits=splits)


def labelled_folders(root: Path) -> list[Path]:
    return acdc_folders(root) or mnms_folders(root)


def read_cohort(root: Path, seed: int, model_labelled: Sequence[Patient] = ()) -> Cohort:
    """Split by split.json where there is one, else by M&Ms' folders, else seeded and stratified by disease.

    `model_labelled` patients join it. They cannot serve as truth, so none is held out unless split.json says so.
    """
    folders = labelled_folders(root)
    names = Counter([*(folder.name for folder in folders), *(patient.name for patient in model_labelled)])
    if not names:
        raise InputError(
            f"{root} holds no patient folder with an Info.cfg and labels; give a folder in ACDC's or M&Ms' layout."
        )
    if repeated := [name for name, count in names.items() if count > 1]:
        raise InputError(f"{root} holds two patients named {repeated[0]}; remove or rename one.")
    is_mnms = bool(folders) and not (folders[0] / "Info.cfg").exists()
    read = partial(read_mnms_patient, read_mnms_rows(root)) if is_mnms else read_patient
    patients, faults = [], []
    for folder in folders:
        try:
            patients.append(read(folder))
        except InputError as error:
            faults.append(str(error))
    # Other data sets use some of these names, and mean other hearts by them. Only all five are a sign of ACDC's.
    if {patient.disease for patient in patients} >= set(GROUPS):
        patients = [replace(one, group=one.disease) if one.disease in GROUPS else one for one in patients]

    if (root / "split.json").exists():
        by_name = {patient.name: patient for patient in (*patients, *model_labelled)}
        stated = stated_split(root / "split.json", names)
        splits = {split: [by_name[name] for name in stated[split] if name in by_name] for split in SPLITS}
    else:
        if is_mnms:
            splits = {split: [one for one in patients if mnms_split(root, one.folder) == split] for split in SPLITS}
        else:
            splits = stratified_split(patients, seed)
        splits["train"] += model_labelled
    return Cohort(root.name, splits, tuple(faults))
