import tarfile
from pathlib import Path

_RELEASE = Path(__file__).with_name("0.1")
WEIGHTS, MANUAL = _RELEASE / "weights", _RELEASE / "manual"


def unpack_samples(folder):
    with tarfile.open(_RELEASE / "samples.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder
