"""Score a model on held-out patients and timed curves, beside plain baselines."""

import argparse
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PhaseFlowCore.cli.flags import add_data_argument, user_path
from PhaseFlowCore.options import DEVICES

if TYPE_CHECKING:
    from PhaseFlowCore.evaluation.backbones import Backbones
    from PhaseFlowCore.evaluation.comparison import Evaluation

FIGURES = ("beat", "protocols", "controls", "seeds", "stacks", "gaps", "spoiled", "measure", "simulation", "appearance")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's flags."""
    add_data_argument(parser)
    parser.add_argument(
        "-o", "--output", type=user_path, required=True, metavar="DIR", help="the folder for the scores and the report"
    )
    parser.add_argument("--model", type=user_path, metavar="DIR", help="a model folder (default: the shipped model)")
    add_scoring_flags(parser, FIGURES)


def _groups(choices: Sequence[str], text: str) -> list[str]:
    names = text.lower().replace(",", " ").split()
    if not names or not set(names) <= set(choices):
        raise argparse.ArgumentTypeError(f"choose from {', '.join(choices)}, not {text!r}")
    return names


def above_zero(kind: type, advice: str, text: str) -> float:
    """Read a flag's finite, positive int or float, or else refuse it with the `advice`."""
    with suppress(ValueError):
        if 0 < (number := kind(text)) < math.inf:
            return number
    raise argparse.ArgumentTypeError(f"give {advice}, not {text!r}")


def add_scoring_flags(parser: argparse.ArgumentParser, figures: Sequence[str]) -> None:
    """Declare the flags that `experiment` has too. `figures` are the groups of scores to choose from."""
    parser.add_argument(
        "--figures",
        type=partial(_groups, figures),
        action="extend",
        metavar="GROUPS",
        help=f"any of {', '.join(figures)}, joined by commas; beat is always computed (default: all)",
    )
    parser.add_argument("--split", choices=("test", "val", "train", "all"), default="test", help="default: test")
    parser.add_argument(
        "--perceptual",
        action="store_true",
        help="compute LPIPS and FID; their backbones come from Hugging Face (650 MB)",
    )
    parser.add_argument(
        "--backbones", type=user_path, metavar="DIR", help="compute LPIPS and FID with the backbones in this folder"
    )
    parser.add_argument(
        "--perceptual-frames",
        type=partial(above_zero, int, "a whole number of frames above 0"),
        metavar="N",
        help="compute LPIPS and FID on N evenly spaced frames of each slice (default: all frames)",
    )
    parser.add_argument("--device", choices=DEVICES, default="auto", help="default: auto")


def run(arguments: argparse.Namespace) -> int:
    """Score the model, print the headlines and write the files."""
    from PhaseFlowCore.evaluation.evaluate import TRIALS, evaluate
    from PhaseFlowCore.evaluation.folder import check_evaluation_folder
    from PhaseFlowCore.pipeline.engine import Engine

    check_evaluation_folder(arguments.output)
    engine = Engine(arguments.model, arguments.device)
    print(f"Evaluating on {engine.device}. {engine.device_reason}")
    backbones, figures = chosen_backbones(arguments, engine.device), arguments.figures or FIGURES
    if not engine.model.method.tracks and (skipped := [name for name in TRIALS if name in figures]):
        print(f"This model predicts from ED alone, so these groups are left out: {', '.join(skipped)}.")
    publish(arguments.output, evaluate(engine, arguments.model, arguments.data, arguments.split, backbones, figures))
    return 0


def chosen_backbones(arguments: argparse.Namespace, device: str) -> "Backbones | str":
    """Return the networks of LPIPS and FID, or a sentence on why there are none."""
    from PhaseFlowCore.evaluation.backbones import NOT_ASKED, load_backbones

    if not (arguments.perceptual or arguments.backbones or arguments.perceptual_frames):
        return NOT_ASKED
    if isinstance(backbones := load_backbones(arguments.backbones, device), str):
        print(f"LPIPS and FID will not be computed. {backbones}")
        return backbones
    if frames := arguments.perceptual_frames:
        description = f"{backbones.description} Of each slice's cine, they see at most {frames} evenly spaced frames."
        backbones = replace(backbones, frames=frames, description=description)
    print(backbones.description)
    return backbones


def publish(folder: Path, evaluation: "Evaluation") -> None:
    """Print the headlines and save the evaluation."""
    from PhaseFlowCore.evaluation.folder import REPORT, save_evaluation
    from PhaseFlowCore.evaluation.report.tables import overview

    for table in overview(evaluation):
        print("", table.title, table.text(), table.note, sep="\n")
    save_evaluation(folder, evaluation)
    print(f"Every metric, with its 95% interval, is in {folder / REPORT}.")
