"""What the commands share: flags, exit statuses, and a quick way to import the large libraries."""

import argparse
import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from PhaseFlowCore.options import DEVICES
from PhaseFlowCore.results.saving import EXPORTS

DONE, FAILED, BAD_INPUT = 0, 1, 2
PRESETS = ("standard", "compact", "paper")


def user_path(text: str) -> Path:
    """Return a typed path with ~ expanded, which shells do not do in `--mask=~/x`."""
    if not text.strip():  # usually an unset variable, and not the current folder
        raise argparse.ArgumentTypeError("the path is empty")
    return Path(os.path.expanduser(text))


def add_data_argument(parser: argparse.ArgumentParser) -> None:
    """Add the folders of labelled patients."""
    parser.add_argument(
        "data", type=user_path, nargs="+", metavar="DATA", help="A folder of patients: one cohort, with its own split."
    )


def add_model_flag(parser: argparse.ArgumentParser) -> None:
    """Add --model."""
    parser.add_argument(
        "--model", metavar="DIR", type=user_path, help="A model folder. The default is the shipped model."
    )


def add_run_flags(parser: argparse.ArgumentParser) -> None:
    """Add the flags that hold for every case of a command, and so are no columns of a manifest."""
    parser.add_argument(
        "--export",
        dest="exports",
        metavar="FORMAT",
        type=lambda text: text.split(","),
        action="extend",
        default=[],
        help=f"Also write any of {', '.join(EXPORTS)}. Repeat it, or join formats with commas.",
    )
    add_model_flag(parser)
    parser.add_argument(
        "--device", type=str.lower, choices=DEVICES, default="auto", help="The default, auto, takes CUDA if it works."
    )
    parser.add_argument("--overwrite", action="store_true", help="Replace a different result in the output folder.")


@contextmanager
def loading() -> Iterator[None]:
    """Keep the garbage collector from walking, now and later, the million lasting objects that imports make."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if was_enabled:
            gc.enable()
