"""The errors that PhaseFlow raises, and how to tell a lack of memory or disk space from other faults."""

import errno
from pathlib import Path

EXTRA_OF_MODULE = {
    "av": "mp4",
    "highdicom": "dicom",
    "huggingface_hub": "perceptual",
    "lightning_fabric": "train",
    "matplotlib": "train",
    "tensorboard": "train",
    "torchmetrics": "train",
}

# torch raises a plain RuntimeError for the CPU's memory, and for that of a GPU's libraries.
_OUT_OF_MEMORY = ("out of memory", "not enough memory", "can't allocate memory", "bad_alloc", "alloc_failed")


class InputError(ValueError):
    """A file, image or option cannot be used. The message is one sentence: the cause, then what to do."""


class NoHeartError(InputError):
    """The image is readable but shows no short-axis heart."""


def missing_extra(module: str) -> InputError:
    """Return the error for an optional dependency that is not installed.

    Its command names a path: the project is not on PyPI, where its name could fetch a stranger's package.
    """
    extra, project = EXTRA_OF_MODULE[module], Path(__file__).resolve().parents[1]
    if (project / "pyproject.toml").is_file():
        command = f'run: pip install -e "{project}[{extra}]"'
    else:
        command = f'in a clone of PhaseFlow, run: pip install ".[{extra}]"'
    return InputError(f"This needs the package {module}, which comes with the [{extra}] extra; {command}")


def is_disk_full(error: BaseException) -> bool:
    """Return whether the error, or its cause, is a full disk or an exhausted quota."""
    # pydicom raises a new error, without the number, from the system's.
    causes = (error, error.__cause__)
    return any(isinstance(cause, OSError) and cause.errno in (errno.ENOSPC, errno.EDQUOT) for cause in causes)


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether the error is a lack of memory, on the CPU or on a GPU."""
    if isinstance(error, RuntimeError):
        return any(phrase in str(error).lower() for phrase in _OUT_OF_MEMORY)
    return isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno == errno.ENOMEM)
