"""The images of one case, and the fingerprint of a run on them. It needs no torch."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from PhaseFlowCore.imaging.stack import Cine, Stack
from PhaseFlowCore.options import Job, Options
from PhaseFlowCore.storage.files import fingerprint_of

Image = Stack | Cine


@dataclass(frozen=True, eq=False)
class Inputs:
    """What a job is given. Its arrays must not change while it is in use."""

    image: Image
    mask: Image | None = None
    es: Image | None = None
    is_disposable: bool = False
    """The caller has no more use for the voxels, so that a job may write its result over them."""

    @cached_property
    def digests(self) -> dict[str, str | None]:
        """Return a hash of each image, with all that its file states, by the name of its field."""
        return {name: (image := getattr(self, name)) and _digest(image) for name in ("image", "mask", "es")}

    @property
    def dicom_sources(self) -> dict[str, Any]:
        """Return what a DICOM export copies from each image, by the names in the record's field `input`."""
        return {"input": self.image.dicom_source, "es": self.es and self.es.dicom_source}

    @property
    def files(self) -> tuple[str, ...]:
        """Return the paths that the images were read from."""
        return tuple(file for image in (self.image, self.mask, self.es) if image for file in image.files)

    def fingerprint(self, job: Job, options: Options, model_fingerprint: str) -> str:
        """Return the hash by which a rerun knows its own result."""
        return fingerprint_of(job, self.digests, options.record(job), options.label, model_fingerprint)


def _digest(image: Image) -> str:
    stated = {item.name: getattr(image, item.name) for item in fields(image) if item.repr}
    parts = (value if isinstance(value, np.ndarray) else repr(value) for value in stated.values())
    # An anonymised copy is another input, or its DICOM export would keep the patient's name.
    return fingerprint_of(*parts, image.dicom_source and image.dicom_source.attributes)
