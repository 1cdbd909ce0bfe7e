"""Train a model on folders of patients in ACDC's or M&Ms' layout."""

import argparse

from PhaseFlowCore.cli.flags import PRESETS, add_data_argument, user_path
from PhaseFlowCore.methods.config import STAGE_FILES
from PhaseFlowCore.methods.folder import CONFIG_FILE, SHIPPED_MODEL
from PhaseFlowCore.options import DEVICES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    add_data_argument(parser)
    parser.add_argument(
        "-o", "--output", type=user_path, required=True, metavar="MODEL", help="the model folder to make"
    )
    parser.add_argument(
        "--preset", choices=PRESETS, help="default: standard, as the shipped model; a begun run keeps its own settings"
    )
    parser.add_argument(
        "--config", type=user_path, metavar="FILE", help="YAML with the settings that differ from the preset"
    )
    parser.add_argument("--stage", choices=STAGE_FILES, help="train this stage alone, replacing its earlier result")
    parser.add_argument("--cache", type=user_path, metavar="DIR", help="keep the prepared images here, for later runs")
    parser.add_argument("--device", choices=DEVICES, default="auto", help="default: auto")
    parser.add_argument("--devices", type=_count, default=1, metavar="N", help="GPUs, or CPU processes, on each node")
    parser.add_argument("--nodes", type=_count, default=1, metavar="N", help="machines, started by SLURM or torchrun")
    parser.add_argument(
        "--from",
        dest="source",
        type=lambda text: SHIPPED_MODEL if text == "shipped" else user_path(text),
        metavar="MODEL",
        help="fine-tune this model folder, or `shipped`; DATA may then hold cines without labels",
    )


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number, 1 or more, not {text!r}")
    return int(text)


def run(arguments: argparse.Namespace) -> int:
    """Train the model, and return the exit status."""
    from PhaseFlowCore.training.folder import check_training_folder, has_begun
    from PhaseFlowCore.training.loop import start_fabric
    from PhaseFlowCore.training.pipeline import train
    from PhaseFlowCore.training.recipes import load_recipe

    check_training_folder(arguments.output, arguments.stage, arguments.source)
    begun = arguments.output if has_begun(arguments.output) else None
    recipe = load_recipe(arguments.preset, arguments.config, source=arguments.source, begun=begun)
    fabric = start_fabric(arguments.device, recipe.training.precision, devices=arguments.devices, nodes=arguments.nodes)
    if begun:
        fabric.print(f"The run continues from the settings in {begun / CONFIG_FILE}.")
    remaining = train(
        arguments.data,
        arguments.output,
        recipe,
        fabric,
        only=arguments.stage,
        cache=arguments.cache,
        source=arguments.source,
    )
    if remaining:
        fabric.print(f"Still missing or outdated: {', '.join(remaining)}. Run again without --stage to finish.")
    else:
        fabric.print(f"The model is in {arguments.output}.")
    return 0
