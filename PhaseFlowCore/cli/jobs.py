"""The flags and the course that `synthesize`, `complete` and `measure` share."""

import argparse
import re

from PhaseFlowCore.cli.flags import add_run_flags, user_path
from PhaseFlowCore.cli.loading import loading
from PhaseFlowCore.cohorts.cases import Case, parse_settings, settings_of
from PhaseFlowCore.cohorts.manifest import is_manifest, read_manifest
from PhaseFlowCore.options import ASSUMED_HEART_RATE, DEFAULT_FRAMES, Job
from PhaseFlowCore.vocabulary import GROUPS

_CASE_FLAGS = {
    "es": ("FILE", "the end-systolic stack of the same scan"),
    "phase": ("WHEN", "when the stack was acquired: es, or a share of the cycle (default: its trigger time, else ED)"),
    "pathology": ("GROUP", f"take the usual EFs of {', '.join(GROUPS)} (default: auto, which assumes no group)"),
    "ef": ("PERCENT", "the LV ejection fraction to meet, or `measured` for a cine's own (default: predicted)"),
    "rv_ef": ("PERCENT", "the RV ejection fraction to meet (default: predicted)"),
    "frames": ("N", f"frames in the cycle (default: a cine's own count, else {DEFAULT_FRAMES})"),
    "heart_rate": ("BPM", f"sets the timing (default: the input's, else {ASSUMED_HEART_RATE:g} with the usual curve)"),
    "ed_frame": ("K", "a cine's end-diastolic frame, counted from 0 (default: found from the LV's volume)"),
    "seed": ("N", "draw one plausible beat at random (default: the most likely beat)"),
    "weaken": ("SEGMENTS[:SHARE]", "still AHA segments or a territory, as in 7,8,13 or LAD:0.7; may be repeated"),
    "delay": ("SEGMENTS:MS", "make segments late, as in LCX:120; may be repeated"),
    "noise": ("frozen|fresh", "fresh gives each made frame noise of its own (default: frozen, a pure warp)"),
    "discard": ("SLICES[:FRAMES]", "images not to use, counted from 0, as in 3,4 or 5:10-12; may be repeated"),
    "covers": ("FRACTION", "the share of the cycle that the frames span (default: the DICOM timing's, else 1)"),
    "height": ("CM", "with --weight, indexes the figures to body surface (default: the DICOM's)"),
    "weight": ("KG", "see --height"),
    "mask": ("FILE", "your own labels of the stack, or of a cine's ED (default: the model segments it)"),
    "series": (
        "WHICH",
        "DICOM series numbers (5-9,12), a UID or part of a description (default: the short-axis stack)",
    ),
}
_REPEATABLE = ("weaken", "delay", "discard")


def add_job_arguments(job: Job, parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs",
        metavar="INPUT",
        type=user_path,
        nargs="+",
        help="NIfTI, NRRD, DICOM (file, folder or zip), or a manifest",
    )
    parser.add_argument("-o", "--output", metavar="DIR", type=user_path, required=True, help="where the results go")
    for name, (placeholder, about) in _CASE_FLAGS.items():
        if name in settings_of(job):
            action = "append" if name in _REPEATABLE else "store"
            parser.add_argument(f"--{name.replace('_', '-')}", action=action, metavar=placeholder, help=about)
    parser.add_argument("--shard", metavar="I/N", type=_shard, help="run only part I of N of a cohort, I from 1 to N")
    add_run_flags(parser)


def run_job(job: Job, arguments: argparse.Namespace) -> int:
    flags = {name: text for name in settings_of(job) if (text := getattr(arguments, name)) is not None}
    flags |= {name: ";".join(flags[name]) for name in _REPEATABLE if name in flags}
    parse_settings(flags)  # A bad flag is one error, not one for each case.
    cases = []
    for path in arguments.inputs:
        cases += read_manifest(path, flags, settings_of(job)) if is_manifest(path) else [Case(path, flags)]

    with loading():
        from PhaseFlowCore.cli.cohort import run_cohort
        from PhaseFlowCore.cli.cohort_rows import case_row
        from PhaseFlowCore.cli.cohort_table import update_tables
        from PhaseFlowCore.cli.report import print_result
        from PhaseFlowCore.cli.runner import Runner

    runner = Runner(arguments, job)
    if len(cases) > 1 or arguments.shard or is_manifest(arguments.inputs[0]):
        return run_cohort(runner, cases, arguments.output, arguments.shard)
    outcome, folder = runner.begin_case(cases[0], arguments.output)(), arguments.output.resolve()
    row = case_row(folder.name, cases[0], outcome.summary)
    update_tables(folder.parent, {row["case"]: row})
    print_result(outcome, arguments.output)
    return 0


def _shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise argparse.ArgumentTypeError(f"give it as I/N with I from 1 to N, such as 3/8, not {text!r}")
    return int(match[1]), int(match[2])
