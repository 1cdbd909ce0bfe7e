"""Check a whole data set before any work is spent on it, and name all that is wrong at once."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from PhaseFlowCore.cohorts.data import Data
from PhaseFlowCore.cohorts.patient import Patient
from PhaseFlowCore.cohorts.splits import DEVELOPMENT
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.heart.layout import Layout
from PhaseFlowCore.imaging.assembly import naming
from PhaseFlowCore.vocabulary import LV


def verify(data: Data, patients: Iterable[Patient]) -> None:
    """Refuse `data` unless every file of these, its `patients`, can be used."""
    faults = [fault for cohort in data.cohorts for fault in cohort.faults]
    for patient in patients:
        try:
            _check(patient)
        except InputError as error:
            faults.append(str(error))
    if len(faults) > 1:
        raise InputError("\n  ".join([f"{len(faults)} patients cannot be used; mend them, or take them out:", *faults]))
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
    """A clause for each test patient whose scan another cohort has in train or val."""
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
    """By the ED image's sorted values, which no layout, name, label or orientation changes."""
    scans = {}
    for patient in patients:
        with suppress(InputError):
            values = np.sort(patient.image(patient.ed).voxels.astype(np.float32), axis=None)
            scans[hashlib.sha256(values.tobytes()).digest()] = patient
    return scans
