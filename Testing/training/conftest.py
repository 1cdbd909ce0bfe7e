import pytest

from Testing.cohorts import write_phantom_cohort
from Testing.training.runs import COMPACT, train


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    folder = write_phantom_cohort(tmp_path_factory.mktemp("data"))
    (folder / "patient005" / "patient005_4d.nii.gz").unlink()
    for path in (folder / "patient006").glob("*.nii.gz"):
        path.write_bytes(b"training must never open a test patient's images")
    return folder


@pytest.fixture(scope="session")
def tiny(data, tmp_path_factory):
    """A model of the published method."""
    folder = tmp_path_factory.mktemp("tiny") / "model"
    assert train(data, folder, *COMPACT) == 0
    return folder
