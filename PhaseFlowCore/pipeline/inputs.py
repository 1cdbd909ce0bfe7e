"""The images of one case, and the fingerprint of a run on them. It needs no torch."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from PhaseFlowCore.imaging.stack import Cine, Stack
from PhaseFlowCore.options import Job, Options
from PhaseFlowCore.storage.files import fingerprint_of
from PhaseFlowCore.study.edits import Edit

Image = Stack | Cine


@dataclass(frozen=True, eq=False)
class Inputs:
    """What a job is given. Its arrays must not change while it is in use."""

    image: Image
    mask: Image | None = None
    es: Image | None = None
    is_disposable: bool = False
    """The caller has no more use for the voxels, so that a job may write its result over them."""
    edits: tuple[Edit, ...] = ()
    """The user's corrections of an earlier result of these images, in the order in which they were made."""

    @cached_property
    def digests(self) -> dict[str, str | None]:
        """Return a hash of each image, with all that its file states, by the name of its field."""
        return {name: (image := getattr(self, name)) and _digest(image) for name in ("image", "mask", "es")}

    @cached_property
    def edit_digests(self) -> list[str]:
        """Return a hash of each edit. They are apart from `digests`, since an edit calls for no new segmentation."""
        return [fingerprint_of(edit.labels, vars(edit) | {"labels": None}) for edit in self.edits]

    def may_stand_for(self, other: "Inputs") -> bool:
        """Return whether these images were those of `other` when their digests were taken, and have not changed."""
        pairs = (self.image, other.image), (self.mask, other.mask), (self.es, other.es)
        is_shared = all(ours is theirs or (ours and theirs and ours.voxels is theirs.voxels) for ours, theirs in pairs)
        return self.digests == other.digests and (is_shared or replace(self).digests == self.digests)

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
        stated = job, self.digests, options.record(job), options.label, model_fingerprint
        return fingerprint_of(*stated, *self.edit_digests)


def _digest(image: Image) -> str:
    stated = {item.name: getattr(image, item.name) for item in fields(image) if item.repr}
    parts = (value if isinstance(value, np.ndarray) else repr(value) for value in stated.values())
    # An anonymised copy is another input, or its DICOM export would keep the patient's name.
    return fingerprint_of(*parts, image.dicom_source and image.dicom_source.attributes)
