"""Score a model on held-out patients, beside plain baselines."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from PhaseFlowCore.cli.flags import add_data_argument, user_path
from PhaseFlowCore.options import DEVICES

if TYPE_CHECKING:
    from PhaseFlowCore.evaluation.comparison import Comparison
    from PhaseFlowCore.evaluation.perceptual import Backbones


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_data_argument(parser)
    parser.add_argument(
        "-o", "--output", type=user_path, required=True, metavar="DIR", help="the folder for the scores and the report"
    )
    parser.add_argument("--model", type=user_path, metavar="DIR", help="a model folder (default: the shipped model)")
    add_scoring_flags(parser)


def add_scoring_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--split", choices=("test", "val", "train", "all"), default="test", help="default: test")
    parser.add_argument(
        "--perceptual", action="store_true", help="compute LPIPS and FID; torch fetches their backbones"
    )
    parser.add_argument(
        "--backbones", type=user_path, metavar="DIR", help="compute LPIPS and FID with this copy of torch's hub folder"
    )
    parser.add_argument("--device", choices=DEVICES, default="auto", help="default: auto")


def run(arguments: argparse.Namespace) -> int:
    from PhaseFlowCore.engine.engine import Engine
    from PhaseFlowCore.evaluation.evaluate import evaluate
    from PhaseFlowCore.evaluation.files import check_evaluation_folder

    check_evaluation_folder(arguments.output)
    engine = Engine(arguments.model, arguments.device)
    print(f"Evaluating on {engine.device}. {engine.device_reason}")
    backbones = chosen_backbones(arguments, engine.device)
    publish(arguments.output, evaluate(engine, arguments.model, arguments.data, arguments.split, backbones))
    return 0


def chosen_backbones(arguments: argparse.Namespace, device: str) -> "Backbones | str":
    from PhaseFlowCore.evaluation.perceptual import NOT_ASKED, load_backbones

    if not (arguments.perceptual or arguments.backbones):
        return NOT_ASKED
    if isinstance(backbones := load_backbones(arguments.backbones, device), str):
        print(f"LPIPS and FID will not be computed. {backbones}")
    return backbones


def publish(folder: Path, comparisons: "list[Comparison]") -> None:
    from PhaseFlowCore.evaluation.files import REPORT, save_evaluation
    from PhaseFlowCore.evaluation.report.tables import headline_table

    for comparison in comparisons:
        if len(comparisons) > 1:
            print(f"\nCohort {comparison.cohort}")
        headlines = headline_table(comparison)
        print(headlines.text(), headlines.note, sep="\n")
    save_evaluation(folder, comparisons)
    print(f"Every metric, with its 95% interval, is in {folder / REPORT}.")
