"""The public functions. Their keywords are the command line's flags."""

from collections.abc import Callable, Sequence
from os import PathLike
from typing import Any

import numpy as np

from PhaseFlowCore.engine.session import Session
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.masks import read_mask
from PhaseFlowCore.imaging.reading import read_stack
from PhaseFlowCore.imaging.stack import Cine, Stack
from PhaseFlowCore.inputs import Inputs
from PhaseFlowCore.model.folder import ModelPath
from PhaseFlowCore.options import Job, Options
from PhaseFlowCore.results.synthesis import Completion, Measurement, Synthesis

Image = Stack | Cine
Beside = Image | np.ndarray | str | PathLike[str] | None
Selection = str | int | Sequence[str | int] | None

_SESSION = Session()


def synthesize(
    image: Image | np.ndarray,
    *,
    spacing: Sequence[float] | None = None,
    affine: np.ndarray | None = None,
    pathology: str = "auto",
    ef: float | str | None = None,
    frames: int | None = None,
    heart_rate: float | None = None,
    ed_frame: int | None = None,
    seed: int | None = None,
    mask: Beside = None,
    es: Beside = None,
    phase: float | str | None = None,
    rv_ef: float | None = None,
    weaken: Selection = None,
    delay: Selection = None,
    noise: str = "frozen",
    height: float | None = None,
    weight: float | None = None,
    model: ModelPath = None,
    device: str = "auto",
) -> Synthesis:
    """Predict a heartbeat from one short-axis stack, or from ED and ES. The motion is synthetic: for research only.

    Args:
        image: What `read_stack` returns, or an (x, y), (x, y, z) or (x, y, z, t) array. Of a cine only ED is used.
        spacing: For an array, the millimetres between voxels along x, y and z.
        affine: For an array, in place of `spacing`: (4, 4), from a voxel index to RAS millimetres.
        pathology: "auto", "NOR", "DCM", "HCM", "MINF" or "ARV". It sets the beat's timing and strength.
        ef: The LV ejection fraction to meet, in percent, in place of the predicted one; or "measured", a cine's own.
        frames: How many frames to make. By default 30, or a cine's own count.
        heart_rate: Beats a minute; it sets the beat's timing. By default the input's, else 60.
        ed_frame: A cine's ED frame, counted from 0. By default the frame of largest LV volume.
        seed: Draws one plausible beat at random. By default the result is deterministic.
        mask: ED labels to use in place of the model's own: a file, or an array shaped like the image.
        es: The end-systolic stack, as a file, a Stack or an array. The beat passes through it, and its EF is measured.
        phase: When the one stack was acquired: "es", or a share of the cycle after ED. By default ED.
        rv_ef: The RV ejection fraction to meet, in percent.
        weaken: AHA segments or territories that lose their motion, or a share of it: "LAD", "7,8,13:0.5".
        delay: Segments that contract late, by milliseconds: "LCX:120".
        noise: "frozen" moves the input's noise with the tissue; "fresh" gives each frame its own.
        height: Centimetres. With `weight`, in kilograms, it indexes the figures to body surface.
        model: A model folder. By default the shipped model.
        device: "auto", "cpu" or "cuda".

    Raises:
        InputError: The image or an option cannot be used; NoHeartError, a kind of it, if no heart is found.
    """
    return _run("synthesize", **locals())


def complete(
    image: Cine | np.ndarray,
    *,
    spacing: Sequence[float] | None = None,
    affine: np.ndarray | None = None,
    frames: int | None = None,
    discard: Selection = None,
    covers: float | None = None,
    heart_rate: float | None = None,
    ed_frame: int | None = None,
    mask: Beside = None,
    height: float | None = None,
    weight: float | None = None,
    model: ModelPath = None,
    device: str = "auto",
) -> Completion:
    """Mend a cine: keep every good image as it is, and make the missing and the bad ones. For research only.

    Args:
        image: What `read_stack` returns, or an (x, y, z, t) array. A constant or all-NaN image is a missing one.
        frames: More frames than the cine has, to raise its frame rate.
        discard: Images to make again, as "SLICES[:FRAMES]" counted from 0: "3,4", "5:10-12", or a list of such.
        covers: The share of the cycle that the frames span, where late diastole was not recorded.

    The other arguments and the errors are those of `synthesize`.
    """
    return _run("complete", **locals())


def measure(
    image: Image | np.ndarray,
    *,
    spacing: Sequence[float] | None = None,
    affine: np.ndarray | None = None,
    es: Beside = None,
    height: float | None = None,
    weight: float | None = None,
    discard: Selection = None,
    covers: float | None = None,
    heart_rate: float | None = None,
    ed_frame: int | None = None,
    mask: Beside = None,
    model: ModelPath = None,
    device: str = "auto",
) -> Measurement:
    """Label, track and measure a real cine, or an ED stack with its `es` stack. For research only.

    The arguments and the errors are those of `synthesize` and `complete`.
    """
    return _run("measure", **locals())


def _run(
    job: Job,
    image: Image | np.ndarray,
    spacing: Sequence[float] | None,
    affine: np.ndarray | None,
    mask: Beside,
    model: ModelPath,
    device: str,
    es: Beside = None,
    **options: Any,
) -> Any:
    chosen = Options(**options)
    if not isinstance(image, Stack | Cine | np.ndarray):
        raise InputError(f"The image must be an array or come from read_stack(path), not a {type(image).__name__}.")
    if isinstance(image, np.ndarray):
        image = _from_array(image, _geometry(spacing, affine))
    elif spacing is not None or affine is not None:
        raise InputError("This image has its own geometry; leave out spacing and affine.")
    inputs = Inputs(image, _beside(image, mask, read_mask), _beside(image, es, read_stack))
    return _SESSION.run(job, inputs, chosen, model=model, device=device)


def _beside(image: Image, other: Beside, read: Callable[[str | PathLike[str]], Image]) -> Image | None:
    if isinstance(other, np.ndarray):
        return _from_array(other, image.affine)
    return read(other) if isinstance(other, str | PathLike) else other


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
