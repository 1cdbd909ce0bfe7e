"""The commands `synthesize`, `complete` and `measure`. Their flags follow from the declarations of the options."""

import argparse
import re

from PhaseFlowCore.cli.flags import DONE, add_run_flags, loading, user_path
from PhaseFlowCore.cli.terminal import print_result
from PhaseFlowCore.cohorts.cases import SETTINGS, Case, parse_settings
from PhaseFlowCore.cohorts.manifest import is_manifest, read_manifest
from PhaseFlowCore.options import Job, flag_of, options_of

_PURPOSES: dict[Job, str] = {
    "synthesize": "Make a heartbeat from each short-axis stack: at ED, at another phase, or with its ES.",
    "complete": "Fill each cine's missing images, keep the acquired ones as they are, and list any that are suspect.",
    "measure": "Label, track and measure each cine, or ED with ES. No image is synthesized.",
}


def description(job: Job) -> str:
    """Return a job's help, whose first line says what it is for."""
    return (
        f"{_PURPOSES[job]}\n\nOne input writes into DIR. Several, or a CSV manifest, write into DIR/<name>/ and are "
        "listed in DIR/cohort.csv. Slices and frames count from 0."
    )


def add_arguments(job: Job, parser: argparse.ArgumentParser) -> None:
    """Add a job's inputs and flags."""
    parser.add_argument(
        "inputs",
        metavar="INPUT",
        type=user_path,
        nargs="+",
        help="NIfTI, NRRD, DICOM (a file, a folder or a zip), or a manifest.",
    )
    parser.add_argument("-o", "--output", metavar="DIR", type=user_path, required=True, help="Where the results go.")
    for name, declaration in options_of(job, SETTINGS).items():
        flag, about = flag_of(name), declaration.about.replace("%", "%%")
        if declaration.placeholder is None:
            parser.add_argument(flag, action="store_const", const="yes", help=about)
        elif declaration.selection:
            parser.add_argument(
                flag, action="append", metavar=declaration.placeholder, help=f"{about} It may be repeated."
            )
        else:
            parser.add_argument(flag, metavar=declaration.placeholder, help=about)
    parser.add_argument("--shard", metavar="I/N", type=_shard, help="Run only part I of N of a cohort, I from 1 to N.")
    add_run_flags(parser)


def run(job: Job, arguments: argparse.Namespace) -> int:
    """Run a job on one input or on a cohort, and return the exit status."""
    settings = options_of(job, SETTINGS)
    typed = {name: value for name in settings if (value := getattr(arguments, name)) is not None}
    flags = {name: ";".join(value) if isinstance(value, list) else value for name, value in typed.items()}
    parse_settings(flags)  # so that a bad flag is one error, and not one for each case
    cases = []
    for path in arguments.inputs:
        cases += read_manifest(path, flags, settings) if is_manifest(path) else [Case(path, flags)]

    with loading():
        from PhaseFlowCore.cli.runner import Runner, run_cohort
        from PhaseFlowCore.cohorts.results_table import case_row, update_tables

    runner = Runner(arguments, job, cases)
    if len(cases) > 1 or arguments.shard or is_manifest(arguments.inputs[0]):
        return run_cohort(runner, cases, arguments.output, arguments.shard)
    summary, is_kept = runner.begin_case(cases[0], arguments.output)()
    folder = arguments.output.resolve()
    row = case_row(folder.name, cases[0], summary)
    update_tables(folder.parent, {row["case"]: row})
    print_result(summary, arguments.output, is_kept=is_kept)
    return DONE


def _shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise argparse.ArgumentTypeError(f"give it as I/N with I from 1 to N, such as 3/8, not {text!r}")
    return int(match[1]), int(match[2])
