"""Make a heartbeat from each end-diastolic short-axis stack.

One input writes into DIR. Several, or a CSV manifest, write into DIR/<name>/ and are listed in DIR/cohort.csv.
"""

import argparse
import re

from PhaseFlowCore.cli.flags import add_run_flags, user_path
from PhaseFlowCore.cohorts.cases import Case, parse_settings
from PhaseFlowCore.cohorts.manifest import is_manifest, read_manifest
from PhaseFlowCore.options import ASSUMED_HEART_RATE, DEFAULT_FRAMES
from PhaseFlowCore.vocabulary import GROUPS

_CASE_FLAGS = {
    "pathology": ("GROUP", f"{', '.join(GROUPS)}, or auto (the default) to guess it from the anatomy"),
    "ef": ("PERCENT", "the LV ejection fraction to meet (default: predicted)"),
    "frames": ("N", f"frames in the cycle (default: a cine's own count, else {DEFAULT_FRAMES})"),
    "heart_rate": ("BPM", f"sets the frame times (default: the input's, else {ASSUMED_HEART_RATE:g})"),
    "ed_frame": ("K", "a cine's end-diastolic frame, counted from 0 (default: that of largest LV volume)"),
    "seed": ("N", "draw one plausible beat at random (default: the most likely beat)"),
    "mask": ("FILE", "your own labels of the end-diastolic stack (default: the model segments it)"),
    "series": (
        "WHICH",
        "DICOM series numbers (5-9,12), a UID or part of a description (default: the short-axis stack)",
    ),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs", metavar="INPUT", type=user_path, nargs="+", help="NIfTI, NRRD, a DICOM file or folder, or a manifest"
    )
    parser.add_argument("-o", "--output", metavar="DIR", type=user_path, required=True, help="where the results go")
    for name, (placeholder, about) in _CASE_FLAGS.items():
        parser.add_argument(f"--{name.replace('_', '-')}", metavar=placeholder, help=about)
    parser.add_argument("--shard", metavar="I/N", type=_shard, help="run only part I of N of a cohort, I from 1 to N")
    add_run_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    flags = {name: text for name in _CASE_FLAGS if (text := getattr(arguments, name)) is not None}
    parse_settings(flags)  # A bad flag is one error, not one for each case.
    cases = []
    for path in arguments.inputs:
        cases += read_manifest(path, flags) if is_manifest(path) else [Case(path, flags)]

    from PhaseFlowCore.cli.cohort import run_cohort
    from PhaseFlowCore.cli.cohort_rows import case_row
    from PhaseFlowCore.cli.cohort_table import update_tables
    from PhaseFlowCore.cli.report import print_result
    from PhaseFlowCore.cli.runner import Runner

    runner = Runner(arguments)
    if len(cases) > 1 or arguments.shard or is_manifest(arguments.inputs[0]):
        return run_cohort(runner, cases, arguments.output, arguments.shard)
    outcome, folder = runner.run_case(cases[0], arguments.output), arguments.output.resolve()
    row = case_row(folder.name, cases[0], outcome.summary)
    update_tables(folder.parent, {row["case"]: row})
    print_result(outcome, arguments.output)
    return 0


def _shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise argparse.ArgumentTypeError(f"give it as I/N with I from 1 to N, such as 3/8, not {text!r}")
    return int(match[1]), int(match[2])
