"""Show a job on a built-in phantom, with the shipped model. It needs no input."""

import argparse
import shlex
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from PhaseFlowCore.cli.flags import DONE, add_run_flags, loading, user_path
from PhaseFlowCore.cli.terminal import print_result
from PhaseFlowCore.cohorts.cases import parse_settings
from PhaseFlowCore.options import Job

if TYPE_CHECKING:
    from PhaseFlowCore.imaging.stack import Cine, Stack

_ED, _ES, _CINE, _SPOILED = (f"phantom{kind}.nii.gz" for kind in ("", "_es", "_cine", "_spoiled"))
_CINE_FRAMES, _CINE_SIZE, _FRAME_INTERVAL_S = 16, (144, 144, 10), 0.0625


class _Scene(NamedTuple):
    job: Job
    image: str
    flags: dict[str, str]


_SCENES = {
    "synthesize": _Scene("synthesize", _ED, {}),
    "es": _Scene("synthesize", _ED, {"es": _ES}),
    "phase": _Scene("synthesize", _ES, {"phase": "es"}),
    "weaken": _Scene("synthesize", _ED, {"weaken": "LAD"}),
    "complete": _Scene("complete", _SPOILED, {}),
    "measure": _Scene("measure", _CINE, {"height": "175", "weight": "75"}),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the scene, and the flags that bear on no option."""
    parser.add_argument(
        "scene", nargs="?", type=str.lower, choices=_SCENES, default="synthesize", help="The default is %(default)s."
    )
    parser.add_argument(
        "-o", "--output", metavar="DIR", type=user_path, help="The default is phaseflow-demo, or phaseflow-demo-SCENE."
    )
    add_run_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    """Run a scene, and leave its inputs beside the result."""
    with loading():
        from PhaseFlowCore.cli.runner import Runner
        from PhaseFlowCore.pipeline.inputs import Inputs

    job, name, flags = _SCENES[arguments.scene]
    folder = arguments.output or Path(f"phaseflow-demo-{arguments.scene}".removesuffix("-synthesize"))
    runner, images = Runner(arguments, job), {file: _phantom(file) for file in (name, flags.get("es")) if file}
    words = [word for flag, value in flags.items() for word in (f"--{flag}", folder / value if flag == "es" else value)]
    command = shlex.join(map(str, ["phaseflow", job, folder / name, *words, "-o", "DIR"]))
    print(f"The input is a phantom, drawn by code. This is the same as: {command}")

    inputs = Inputs(images[name], es=images.get(flags.get("es", "")))
    files = {file: partial(_write, image) for file, image in images.items()}
    summary, is_kept = runner.begin(inputs, parse_settings(flags).options, folder, more_files=files)()
    print_result(summary, folder, is_kept=is_kept)
    return DONE


def _phantom(name: str) -> "Stack | Cine":
    from dataclasses import replace

    from PhaseFlowCore.imaging.phantom import make_phantom, make_phantom_cine

    if name in (_ED, _ES):
        return make_phantom(contraction=float(name == _ES)).stack
    cine = make_phantom_cine(frames=_CINE_FRAMES, size=_CINE_SIZE).cine
    if name == _SPOILED:  # one slice that kept only its ED, and two that lost some frames
        cine.voxels[:, :, 4, 1:] = cine.voxels[:, :, 2, 9:13] = cine.voxels[:, :, 7, 2:5] = 0
    return replace(cine, heart_rate=60 / (_CINE_FRAMES * _FRAME_INTERVAL_S), frame_interval_s=_FRAME_INTERVAL_S)


def _write(image: "Stack | Cine", path: Path) -> None:
    """Write it unmarked, as a scanner does, so that the printed command takes it as acquired too."""
    from PhaseFlowCore.imaging.nifti import write_nifti

    write_nifti(
        path,
        image.voxels,
        image.affine,
        frame_interval_s=_FRAME_INTERVAL_S if image.heart_rate else None,
        synthetic=False,
    )
