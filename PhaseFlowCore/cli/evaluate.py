"""Score a model on held-out patients, beside plain baselines."""

import argparse
from typing import Any

from PhaseFlowCore.cli.flags import user_path
from PhaseFlowCore.synthesis.options import DEVICES

_HEADLINES = {
    "ef_error": "EF error",
    "volume_mae": "Volume MAE",
    "curve_correlation": "Correlation",
    "curve_r2_median": "Median R2",
    "es_dice_lv": "ES Dice LV",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=user_path, metavar="DATA", help="the patients' folder, as for train")
    parser.add_argument(
        "-o", "--output", type=user_path, required=True, metavar="DIR", help="the folder for the scores"
    )
    parser.add_argument("--model", type=user_path, metavar="DIR", help="a model folder (default: the shipped model)")
    parser.add_argument("--split", choices=("test", "val", "train", "all"), default="test", help="default: test")
    parser.add_argument("--device", choices=DEVICES, default="auto", help="default: auto")


def run(arguments: argparse.Namespace) -> int:
    from PhaseFlowCore.evaluation.evaluate import evaluate
    from PhaseFlowCore.evaluation.files import check_evaluation_folder, save_evaluation
    from PhaseFlowCore.synthesis.engine import Engine
    from PhaseFlowCore.training.settings import training_seed

    check_evaluation_folder(arguments.output)
    engine = Engine(arguments.model, arguments.device)
    print(f"Evaluating on {engine.device}. {engine.device_reason}")
    rows, summary = evaluate(engine, arguments.data, arguments.split, training_seed(arguments.model))
    save_evaluation(arguments.output, rows, summary)
    _print_headlines(summary["methods"])
    print(f"Every metric, with its 95% interval, is in {arguments.output}.")
    return 0


def _print_headlines(methods: dict[str, dict[str, Any]]) -> None:
    width = max(map(len, methods))
    print(" " * width + "".join(f"{title:>13}" for title in _HEADLINES.values()))
    for name, figures in methods.items():
        values = (f"{figures[metric]['value']:.3f}" if metric in figures else "-" for metric in _HEADLINES)
        print(name.ljust(width) + "".join(f"{value:>13}" for value in values))
