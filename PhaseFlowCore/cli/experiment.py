"""Train and compare the method, its ablations and other methods, with one split, seed and budget.

Run the same command again to resume where it stopped.
"""

import argparse
from functools import partial

from PhaseFlowCore.cli.evaluate import above_zero, add_scoring_flags, chosen_backbones, publish
from PhaseFlowCore.cli.flags import PRESETS, add_data_argument, user_path
from PhaseFlowCore.errors import InputError

_FIGURES = ("beat", "controls", "seeds")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's flags."""
    add_data_argument(parser)
    parser.add_argument("-o", "--output", type=user_path, required=True, metavar="DIR", help="the experiment's folder")
    parser.add_argument("--preset", choices=PRESETS, help="default: the folder's or that of --model, or else standard")
    parser.add_argument(
        "--config", type=user_path, metavar="FILE", help="YAML with the list of entries, or settings for all of them"
    )
    parser.add_argument(
        "--model", type=user_path, metavar="DIR", help="take the frozen stages from this model, and do not train them"
    )
    parser.add_argument(
        "--minutes",
        type=partial(above_zero, float, "a number of minutes above 0, as 8 or 0.5"),
        metavar="M",
        help="training time for each entry, and for an appearance network (default: the preset's steps)",
    )
    parser.add_argument("--only", nargs="+", metavar="ENTRY", help="work on these entries alone")
    parser.add_argument("--stage", choices=("train", "evaluate"), help="only train, or only evaluate what is finished")
    parser.add_argument("--cache", type=user_path, metavar="DIR", help="keep the prepared images here")
    parser.add_argument(
        "--protocol",
        choices=("image_alone", "group_given", "expert_mask", "expert_mask_group_given"),
        default="image_alone",
        help="what each entry is given of a patient (default: image_alone; the paper's is expert_mask_group_given)",
    )
    add_scoring_flags(parser, _FIGURES)


def run(arguments: argparse.Namespace) -> int:
    """Train what is not finished, score the entries and write the report."""
    from PhaseFlowCore.cohorts.data import read_data
    from PhaseFlowCore.evaluation.folder import check_evaluation_folder
    from PhaseFlowCore.experiment.compare import compare_entries
    from PhaseFlowCore.experiment.folder import ExperimentFolder
    from PhaseFlowCore.experiment.plan import load_plan, without_repeats
    from PhaseFlowCore.experiment.train import train_experiment
    from PhaseFlowCore.model.device import choose_device
    from PhaseFlowCore.training.loop import start_fabric

    check_evaluation_folder(arguments.output)
    folder, (device, _) = ExperimentFolder(arguments.output), choose_device(arguments.device)
    plan = folder.plan()
    if arguments.stage != "evaluate":
        plan = load_plan(
            arguments.preset, arguments.config, model=arguments.model, minutes=arguments.minutes, begun=plan
        )
    elif plan is None:
        raise InputError(f"{folder.path} holds no experiment; train one there first, or choose another folder.")
    names = [entry.name for entry in plan.entries]
    if unknown := [name for name in arguments.only or () if name not in names]:
        raise InputError(f"There is no entry {unknown[0]}; choose from {', '.join(names)}.")
    if arguments.stage != "evaluate":
        plan = without_repeats(plan, data := read_data(arguments.data, plan.shared.training.seed))
    entries = [entry for entry in plan.entries if entry.name in (arguments.only or names)]

    if arguments.stage != "evaluate":
        fabric = start_fabric(arguments.device, plan.shared.training.precision)
        train_experiment(data, folder, plan, fabric, entries=entries, model=arguments.model, cache=arguments.cache)
    if arguments.stage != "train":
        if unfinished := [entry.name for entry in entries if not folder.finished(entry)]:
            print(f"Not trained yet, and left out: {', '.join(unfinished)}.")
        evaluation = compare_entries(
            arguments.data,
            folder,
            [entry for entry in entries if entry.name not in unfinished],
            split=arguments.split,
            protocol=arguments.protocol,
            figures=arguments.figures or _FIGURES,
            device=device,
            backbones=chosen_backbones(arguments, device),
        )
        publish(arguments.output, evaluation)
    return 0
