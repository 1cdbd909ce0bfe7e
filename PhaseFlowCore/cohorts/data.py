"""The DATA folders of one command: read each as a cohort, and check them all before any work is spent on them."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from PhaseFlowCore.cohorts.cases import Case, case_names
from PhaseFlowCore.cohorts.curves import CurveCohort, TimedCurve, holds_curves, read_curves
from PhaseFlowCore.cohorts.layouts import labelled_folders, mnms_reader, mnms_split, read_patient
from PhaseFlowCore.cohorts.patient import Patient
from PhaseFlowCore.cohorts.splits import DEVELOPMENT, SPLITS, stated_split, stratified_split
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.assembly import naming
from PhaseFlowCore.study.layout import Layout
from PhaseFlowCore.vocabulary import GROUPS, LV


@dataclass(frozen=True)
class Cohort:
    """A folder of patients, with its own split and its own names for diseases."""

    name: str
    splits: Mapping[str, list[Patient]]
    faults: tuple[str, ...] = ()
    """Why some patients' frames are not known. They are in no split, and `verify` refuses the cohort."""

    def patients(self, *splits: str) -> list[Patient]:
        """Return the patients of these splits."""
        return [patient for split in dict.fromkeys(splits) for patient in self.splits[split]]

    @property
    def has_groups(self) -> bool:
        """Return whether its names for diseases are the five groups'."""
        return any(patient.group and not patient.model_labelled for patient in self.patients(*SPLITS))

    def without_groups(self) -> "Cohort":
        """Return the same cohort with no patient in one of the five groups."""
        splits = {split: [replace(one, group=None) for one in members] for split, members in self.splits.items()}
        return replace(self, splits=splits)


def read_cohort(root: Path, seed: int, model_labelled: Sequence[Patient] = ()) -> Cohort:
    """Read a cohort, split by its split.json, else by M&Ms' folders, and else by the seed within each disease.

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
    read = mnms_reader(root) if is_mnms else read_patient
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


@dataclass(frozen=True)
class Data:
    """All the DATA folders of one command."""

    cohorts: tuple[Cohort, ...]
    curve_cohorts: tuple[CurveCohort, ...] = ()

    def curves(self, *splits: str) -> list[TimedCurve]:
        """Return the timed curves of these splits."""
        return [curve for cohort in self.curve_cohorts for curve in cohort.curves(*splits)]

    def patients(self, *splits: str) -> list[Patient]:
        """Return the patients of these splits."""
        return [patient for cohort in self.cohorts for patient in cohort.patients(*splits)]

    @property
    def group_cohort(self) -> Cohort | None:
        """Return the cohort whose names a model's groups take: the first with all five, or else with any."""
        named = [cohort for cohort in self.cohorts if diagnosed(cohort)]
        return next((cohort for cohort in named if cohort.has_groups), named[0] if named else None)


def diagnosed(cohort: Cohort) -> list[Patient]:
    """Return its patients of train and val to whom experts gave one of the five groups' names."""
    return [one for one in cohort.patients(*DEVELOPMENT) if one.disease in GROUPS and not one.model_labelled]


def read_data(roots: Sequence[Path], seed: int, label: Callable[[Path], list[Patient]] | None = None) -> Data:
    """Read each folder. No image is opened, except by `label`, which returns a folder's model-labelled patients."""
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


def verify(data: Data, patients: Iterable[Patient]) -> None:
    """Refuse `data` unless every file of these, its `patients`, can be used."""
    faults = [fault for cohort in data.cohorts for fault in cohort.faults]
    for patient in patients:
        try:
            _check(patient)
        except InputError as error:
            faults.append(str(error))
    if len(faults) > 1:
        raise InputError(
            "\n  ".join([f"{len(faults)} patients cannot be used; correct them, or take them out:", *faults])
        )
    if faults:
        raise InputError(faults[0])


def _check(patient: Patient) -> None:
    for frame in (patient.ed, patient.es):
        image = patient.image(frame)
        with naming(patient.image_scans[frame].path):
            Layout.of(image)
    if not (patient.labels(patient.ed).voxels == LV).any():
        value = 1 + patient.label_order.index(LV)
        raise InputError(f"The ED labels in {patient.folder} hold no LV cavity; it must have the label {value}.")
    patient.labels(patient.es)
    patient.recording()


def leaks(data: Data) -> list[str]:
    """Return a clause for each test patient whose scan another cohort has in train or val."""
    if len(data.cohorts) < 2:
        return []
    learned = [_by_scan(cohort.patients(*DEVELOPMENT)) for cohort in data.cohorts]
    return [
        f"the test patient {patient.folder} is the same scan as {scans[scan].folder}"
        for cohort in data.cohorts
        for scan, patient in _by_scan(cohort.patients("test")).items()
        for other, scans in zip(data.cohorts, learned, strict=True)
        if other is not cohort and scan in scans
    ]


def _by_scan(patients: list[Patient]) -> dict[bytes, Patient]:
    """Index the patients by the ED image's sorted values, which no layout, name, label or orientation changes."""
    scans = {}
    for patient in patients:
        with suppress(InputError):
            values = np.sort(patient.image(patient.ed).voxels.astype(np.float32), axis=None)
            scans[hashlib.sha256(values.tobytes()).digest()] = patient
    return scans
