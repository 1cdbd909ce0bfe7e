"""One patient's files."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.reading import read_stack
from PhaseFlowCore.imaging.stack import Cine, Stack
from PhaseFlowCore.vocabulary import GROUPS, LABEL_COUNT


@dataclass(frozen=True)
class Patient:
    """One folder in ACDC's layout."""

    folder: Path
    group: str
    """One of GROUPS, or another data set's own name for a disease."""
    ed: int
    """Frames count from 0 here, though from 1 in Info.cfg and in the file names."""
    es: int
    model_labelled: bool = False
    """Its frames, labels and group are a model's, for want of an expert's."""

    @property
    def name(self) -> str:
        return self.folder.name

    def image(self, frame: int) -> Stack:
        return self._stack(f"frame{frame + 1:02d}")

    def labels(self, frame: int) -> Stack:
        return self._checked(self._stack(f"frame{frame + 1:02d}_gt"))

    def recording(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The cycle from ED on as (x, y, z, t) in the ED frame's grid, and where it was observed, or None.

        A 4D file may hold only a box of the field. What it lacks, blank images too, is filled with the ED image.
        """
        if not (path := self._cine_path()).exists():
            return None
        cine, ed = read_stack(path), self.image(self.ed)
        if not isinstance(cine, Cine) or max(self.ed, self.es) >= cine.frame_count:
            raise InputError(f"{path} does not hold the ED and ES frames that Info.cfg names; mend one of them.")
        placement = np.linalg.inv(ed.affine) @ cine.affine
        start = np.rint(placement[:3, 3]).astype(int)
        stop = start + cine.voxels.shape[:3]
        if (
            not np.allclose(placement[:3, :3], np.eye(3), atol=0.01)
            or (start < 0).any()
            or (stop > ed.voxels.shape).any()
        ):
            raise InputError(f"{path} does not lie in the grid of its ED frame; export both from the same series.")
        box = tuple(slice(*ends) for ends in zip(start, stop, strict=True))
        frames = np.roll(cine.voxels, -self.ed, axis=3)
        voxels = np.repeat(ed.voxels[..., None].astype(np.float32), cine.frame_count, axis=3)
        observed = np.zeros(voxels.shape, dtype=bool)
        observed[box] = frames.max((0, 1)) > frames.min((0, 1))
        voxels[box] = np.where(observed[box], frames, voxels[box])
        return voxels, observed

    def _cine_path(self) -> Path:
        return self._path("4d")

    def _checked(self, labels: Stack) -> Stack:
        if not np.isin(labels.voxels, range(LABEL_COUNT)).all():
            raise InputError(f"{self.folder} has labels other than 0 to 3; keep the RV, myocardium and LV only.")
        return labels

    def _path(self, suffix: str) -> Path:
        plain = self.folder / f"{self.name}_{suffix}.nii"
        return plain if plain.is_file() else plain.with_suffix(".nii.gz")

    def _stack(self, suffix: str) -> Stack:
        image = read_stack(self._path(suffix))
        if not isinstance(image, Stack):
            raise InputError(f"{self._path(suffix)} holds several frames; it must be one stack.")
        return image


def read_patient(folder: Path) -> Patient:
    path = folder / "Info.cfg"
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    entries: dict[str, str] = {}
    for key, value in re.findall(r"""^\s*(ed|es|group)\s*[:=][^\S\n]*["']?([^\s"'#]*)""", text, re.I | re.M):
        if entries.setdefault(key.lower(), value.upper()) != value.upper():
            raise InputError(f"{path} has two values for {key}; remove one.")
    group = {"RV": "ARV"}.get(entries.get("group", ""), entries.get("group"))
    frames = [entries.get(key, "").removesuffix(".0") for key in ("ed", "es")]
    if not all(frame.isdecimal() and int(frame) > 0 for frame in frames) or int(frames[0]) == int(frames[1]):
        raise InputError(f"{path} needs two different frames, counted from 1, as `ED: 1` and `ES: 12`, in UTF-8.")
    if group not in GROUPS:
        raise InputError(f"{path} needs a line such as `Group: NOR`, with one of {', '.join(GROUPS)}.")
    return Patient(folder, group, int(frames[0]) - 1, int(frames[1]) - 1)
