"""What releases 0.1 and 0.2 stored, for phantoms only. Those releases wrote the samples: never make them again."""

import tarfile
from pathlib import Path

RELEASES = ("0.1", "0.2")


def weights_of(release):
    """Return the model that a release shipped."""
    return Path(__file__).with_name(release) / "weights"


WEIGHTS = weights_of("0.1")


def unpack_samples(folder, release="0.1"):
    with tarfile.open(Path(__file__).with_name(release) / "samples.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder
