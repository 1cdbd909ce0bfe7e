"""Set a built-in phantom beating with the shipped model. It needs no input."""

import argparse
from pathlib import Path

from PhaseFlowCore.cli.flags import add_run_flags, user_path
from PhaseFlowCore.options import Options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", metavar="DIR", type=user_path, default=Path("phaseflow-demo"), help="default: %(default)s"
    )
    add_run_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    from PhaseFlowCore.cli.report import print_result
    from PhaseFlowCore.cli.runner import Runner
    from PhaseFlowCore.imaging.nifti import write_nifti
    from PhaseFlowCore.imaging.phantom import make_phantom

    runner, stack = Runner(arguments, "synthesize"), make_phantom().stack
    # Something to try `phaseflow synthesize` on.
    phantom_file = {"phantom.nii.gz": lambda path, _: write_nifti(path, stack.voxels, stack.affine)}
    print_result(runner.run_image(stack, Options(), arguments.output, more_files=phantom_file), arguments.output)
    return 0
