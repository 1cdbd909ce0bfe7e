"""Flags that several commands share."""

import argparse
import os
from pathlib import Path

from PhaseFlowCore.options import DEVICES
from PhaseFlowCore.results.exports import EXPORTS

PRESETS = ("standard", "compact", "paper")


def user_path(text: str) -> Path:
    """Shells leave the ~ in `--mask=~/x` alone. An empty path is usually an unset variable, not the current folder."""
    if not text.strip():
        raise argparse.ArgumentTypeError("the path is empty")
    return Path(os.path.expanduser(text))


def add_data_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "data", type=user_path, nargs="+", metavar="DATA", help="a folder of patients: one cohort, with its own split"
    )


def add_run_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--export",
        dest="exports",
        metavar="FORMAT",
        type=lambda text: text.split(","),
        action="extend",
        default=[],
        help=f"also write {', '.join(EXPORTS)}; repeat it, or join formats with commas",
    )
    parser.add_argument("--model", metavar="DIR", type=user_path, help="a model folder (default: the shipped model)")
    parser.add_argument(
        "--device", type=str.lower, choices=DEVICES, default="auto", help="auto takes CUDA where it works, else the CPU"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace a different result in the output folder")
