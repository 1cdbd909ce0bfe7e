"""The public `synthesize` function."""

from collections.abc import Sequence
from os import PathLike

import numpy as np

from PhaseFlowCore.engine.session import Session
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.masks import read_mask
from PhaseFlowCore.imaging.stack import Cine, Stack
from PhaseFlowCore.model.folder import ModelPath
from PhaseFlowCore.options import Options
from PhaseFlowCore.results.synthesis import Synthesis

Image = Stack | Cine

_SESSION = Session()


def synthesize(
    image: Stack | Cine | np.ndarray,
    *,
    spacing: Sequence[float] | None = None,
    affine: np.ndarray | None = None,
    pathology: str = "auto",
    ef: float | None = None,
    frames: int | None = None,
    heart_rate: float | None = None,
    ed_frame: int | None = None,
    seed: int | None = None,
    mask: Stack | Cine | np.ndarray | str | PathLike[str] | None = None,
    model: ModelPath = None,
    device: str = "auto",
) -> Synthesis:
    """Predict a heartbeat from an end-diastolic short-axis stack. The motion is synthetic: for research only.

    Args:
        image: What `read_stack` returns, or an (x, y), (x, y, z) or (x, y, z, t) array. Of a cine only ED is used.
        spacing: For an array, the millimetres between voxels along x, y and z.
        affine: For an array, in place of `spacing`: (4, 4), from a voxel index to RAS millimetres.
        pathology: "auto", "NOR", "DCM", "HCM", "MINF" or "ARV". It sets the beat's timing and strength.
        ef: The LV ejection fraction to meet, in percent, in place of the predicted one.
        frames: How many frames to make. By default 30, or a cine's own count.
        heart_rate: Beats a minute; it sets the frames' times. By default the input's, else 60.
        ed_frame: A cine's ED frame, counted from 0. By default the frame of largest LV volume.
        seed: Draws one plausible beat at random. By default the result is deterministic.
        mask: ED labels to use in place of the model's own: a file, or an array shaped like the image.
        model: A model folder. By default the shipped model.
        device: "auto", "cpu" or "cuda".

    Raises:
        InputError: The image or an option cannot be used; NoHeartError, a kind of it, if no heart is found.
    """
    options = Options(pathology=pathology, ef=ef, frames=frames, heart_rate=heart_rate, ed_frame=ed_frame, seed=seed)
    if not isinstance(image, Stack | Cine | np.ndarray):
        raise InputError(f"The image must be an array or come from read_stack(path), not a {type(image).__name__}.")
    if isinstance(image, np.ndarray):
        image = _from_array(image, _geometry(spacing, affine))
    elif spacing is not None or affine is not None:
        raise InputError("This image has its own geometry; leave out spacing and affine.")
    if isinstance(mask, np.ndarray):
        mask = _from_array(mask, image.affine)
    elif isinstance(mask, str | PathLike):
        mask = read_mask(mask)
    return _SESSION.synthesize(image, options, mask=mask, model=model, device=device)


def _geometry(spacing: Sequence[float] | None, affine: np.ndarray | None) -> np.ndarray:
    if affine is not None and spacing is None:
        return np.array(affine, float)
    if affine is not None or spacing is None or np.shape(spacing) != (3,) or not min(spacing) > 0:
        raise InputError("An array needs either spacing=(x, y, z), three positive millimetres, or a 4 x 4 affine.")
    return np.diag([*spacing, 1.0])


def _from_array(voxels: np.ndarray, affine: np.ndarray) -> Image:
    if voxels.dtype.kind not in "iufb":
        raise InputError(f"The array must hold real numbers, not {voxels.dtype}; give the magnitude image.")
    if voxels.ndim == 4 and voxels.shape[3] > 1:
        return Cine(voxels, affine)
    return Stack(voxels[..., None] if voxels.ndim == 2 else voxels[..., 0] if voxels.ndim == 4 else voxels, affine)
