"""A real DICOM study through the pipeline and into its files."""

import csv
from dataclasses import replace

import numpy as np
import pydicom
import pytest

from PhaseFlowCore import InputError, complete, read_stack, synthesize
from PhaseFlowCore.results.saving import is_whole, saved_summary
from Testing.results.known_results import known_result

pytestmark = pytest.mark.filterwarnings("ignore:Invalid value for VR UI")  # the study's own UIDs have leading zeros


@pytest.fixture(scope="module")
def study(real_data):
    """Return the cine, and its files by their UIDs."""
    folder = real_data / "sunnybrook" / "SCD0000401" / "dicom"
    headers = {path: pydicom.dcmread(path, specific_tags=["SOPInstanceUID"]) for path in folder.rglob("*.dcm")}
    return read_stack(folder), {header.SOPInstanceUID: path for path, header in headers.items()}


def checked_export(result, folder, originals):
    """Save the result, check each exported image against images.csv and its source, and count the acquired ones."""
    result.save(folder, exports="dicom")
    assert is_whole(folder, saved := saved_summary(folder), ["dicom"])
    assert saved.keys() >= known_result(result.job).summary.keys()
    rows = list(csv.DictReader((folder / "images.csv").read_text().splitlines()))
    for row in rows:
        image = pydicom.dcmread(folder / "dicom" / f"slice{int(row['slice']):03}_frame{int(row['frame']):03}.dcm")
        assert (image.ImageType[3] == "ACQUIRED") == (row["is_real"] == "true")
        if row["is_real"] == "true":
            [reference] = image.SourceImageSequence
            original = pydicom.dcmread(originals[reference.ReferencedSOPInstanceUID])
            assert np.array_equal(image.pixel_array, original.pixel_array)
            assert image.TriggerTime == original.TriggerTime == pytest.approx(float(row["trigger_ms"]))
    return sum(row["is_real"] == "true" for row in rows)


def test_ed_and_es_leave_with_their_own_pixels_and_trigger_times(study, tmp_path):
    cine, originals = study
    result = synthesize(cine.frame(0), es=cine.frame(6), frames=4)
    assert checked_export(result, tmp_path, originals) == 2 * cine.voxels.shape[2]
    assert "invented" not in (tmp_path / "report.html").read_text("utf-8") + result.summary["notice"]


def test_a_completed_cine_is_exported_as_recorded_and_is_safe_from_its_own_rerun(study, tmp_path):
    cine, originals = study
    result = complete(cine, discard="4:5-7")
    assert checked_export(result, tmp_path, originals) == result.is_real.size - 3
    read_back = replace(result, fingerprint="another", dicom_sources={"input": read_stack(tmp_path).dicom_source})
    with pytest.raises(InputError, match="its dicom is an input of this run"):
        read_back.save(tmp_path, overwrite=True)
