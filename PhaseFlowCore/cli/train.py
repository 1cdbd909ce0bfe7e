"""Train a model on a folder of patients in ACDC's layout."""

import argparse

from PhaseFlowCore.cli.flags import user_path
from PhaseFlowCore.synthesis.model_folder import STAGE_FILES
from PhaseFlowCore.synthesis.options import DEVICES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "data", type=user_path, metavar="DATA", help="the patients' folder, with or without a split.json"
    )
    parser.add_argument(
        "-o", "--output", type=user_path, required=True, metavar="MODEL", help="the model folder to make"
    )
    parser.add_argument("--preset", choices=("compact", "paper"), default="compact", help="default: compact")
    parser.add_argument(
        "--config", type=user_path, metavar="FILE", help="YAML with the settings that differ from the preset"
    )
    parser.add_argument("--stage", choices=STAGE_FILES, help="train this stage alone, replacing its earlier result")
    parser.add_argument("--cache", type=user_path, metavar="DIR", help="keep the prepared images here, for later runs")
    parser.add_argument("--device", choices=DEVICES, default="auto", help="default: auto")


def run(arguments: argparse.Namespace) -> int:
    from PhaseFlowCore.training.launch import start_fabric
    from PhaseFlowCore.training.pipeline import train
    from PhaseFlowCore.training.settings import load_recipe

    recipe = load_recipe(arguments.preset, arguments.config)
    fabric = start_fabric(arguments.device, recipe.training.precision)
    remaining = train(arguments.data, arguments.output, recipe, fabric, only=arguments.stage, cache=arguments.cache)
    if remaining:
        fabric.print(f"Still missing or outdated: {', '.join(remaining)}. Run again without --stage to finish.")
    else:
        fabric.print(f"The model is in {arguments.output}.")
    return 0
