"""The public functions. Their keywords are the command line's flags."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Any, TypeVar, cast

import numpy as np

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.masks import read_mask
from PhaseFlowCore.imaging.reading import read_stack
from PhaseFlowCore.imaging.stack import Cine, Stack
from PhaseFlowCore.options import INPUT_OPTIONS, OPTIONS, Job, Options, options_of
from PhaseFlowCore.pipeline.inputs import Image, Inputs
from PhaseFlowCore.pipeline.session import Session
from PhaseFlowCore.results.result import Completion, Measurement, Synthesis

Beside = Image | np.ndarray | str | PathLike[str] | None
Function = TypeVar("Function", bound=Callable[..., Any])

_SESSION = Session()
_ARGUMENTS = {
    "spacing": "For an array, the millimetres between voxels along x, y and z.",
    "affine": "For an array, in place of `spacing`: (4, 4), from a voxel index to RAS millimetres.",
    "mask": "Your own labels: a file, what `read_stack` returns, or an array shaped like the image or one frame.",
    "es": "The ES stack of the same scan, in any of those forms.",
    "model": "A model folder. By default it is the shipped model.",
    "device": 'One of "auto", "cpu" and "cuda".',
}


def _keywords(job: Job) -> dict[str, Any]:
    """Return the default of each of a job's keywords."""
    arguments = dict.fromkeys(name for name in _ARGUMENTS if name != "es" or job in INPUT_OPTIONS["es"].jobs)
    return arguments | {"device": "auto"} | {name: getattr(Options, name) for name in options_of(job)}


def _declared(function: Function) -> Function:
    """Give a job's function the signature and the documentation of its keywords, from their declarations."""
    keywords, signature = _keywords(cast(Job, function.__name__)), inspect.signature(function)
    parameters = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=value) for name, value in keywords.items()
    ]
    function.__signature__ = signature.replace(parameters=[signature.parameters["image"], *parameters])  # type: ignore[attr-defined]
    lines = (f"    {name}: {_ARGUMENTS.get(name) or OPTIONS[name].about}" for name in keywords)
    function.__doc__ = "\n".join([inspect.cleandoc(function.__doc__ or ""), "", "Keywords:", *lines])
    return function


@_declared
def synthesize(image: Image | np.ndarray, **keywords: Any) -> Synthesis:
    """Predict a heartbeat from one short-axis stack, or from ED and ES. The motion is synthetic: for research only.

    `image` is what `read_stack` returns, or an (x, y), (x, y, z) or (x, y, z, t) array. Of a cine only ED is used.
    Raises InputError if the image or an option cannot be used, and NoHeartError, a kind of it, if no heart is found.
    """
    return _run("synthesize", image, keywords)


@_declared
def complete(image: Cine | np.ndarray, **keywords: Any) -> Completion:
    """Keep every acquired image of a cine as it is, and fill in those that are missing. For research only.

    `image` is what `read_stack` returns, or an (x, y, z, t) array in which a constant or all-NaN image is a missing
    one. The errors are those of `synthesize`.
    """
    return _run("complete", image, keywords)


@_declared
def measure(image: Image | np.ndarray, **keywords: Any) -> Measurement:
    """Label, track and measure a real cine, or an ED stack with its `es` stack. For research only.

    The image and the errors are those of `synthesize`.
    """
    return _run("measure", image, keywords)


def _run(job: Job, image: Image | np.ndarray, keywords: Mapping[str, Any]) -> Any:
    if unknown := sorted(keywords.keys() - (defaults := _keywords(job)).keys()):
        raise TypeError(f"{job}() got an unexpected keyword argument {unknown[0]!r}")
    given = defaults | dict(keywords)
    options, spacing, affine = (
        Options(**{name: given[name] for name in options_of(job)}),
        given["spacing"],
        given["affine"],
    )
    if not isinstance(image, Stack | Cine | np.ndarray):
        raise InputError(f"The image must be an array or come from read_stack(path), not a {type(image).__name__}.")
    if isinstance(image, np.ndarray):
        image = _from_array(image, _geometry(spacing, affine))
    elif spacing is not None or affine is not None:
        raise InputError("This image has its own geometry; leave out spacing and affine.")
    inputs = Inputs(image, _beside(image, given["mask"], read_mask), _beside(image, given.get("es"), read_stack))
    return _SESSION.run(job, inputs, options, model=given["model"], device=given["device"])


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
