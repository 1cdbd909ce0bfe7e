"""Speed and memory on a real stack of 10 x 256 x 256, with every ratio taken in this one run: `make bench`."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch

from PhaseFlowCore import read_stack, synthesize
from PhaseFlowCore.engine.engine import Engine
from PhaseFlowCore.imaging.nifti import write_nifti
from PhaseFlowCore.imaging.phantom import make_phantom
from PhaseFlowCore.model.latent_flow import MotionModel, make_vae
from PhaseFlowCore.options import Options
from PhaseFlowCore.training.settings import load_recipe

FRAMES = 30
# A child's peak starts from its parent's, so a bare interpreter stands between this process and the one measured.
MEASURE = """import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def benchmark_stack():
    if "PHASEFLOW_DATA" not in os.environ:
        print("PHASEFLOW_DATA is not set, so a phantom stands in for the real stack.")
        return make_phantom(size=(256, 256, 10)).stack
    stack = read_stack(Path(os.environ["PHASEFLOW_DATA"]) / "acdc" / "patient002" / "patient002_frame01.nii.gz")
    return replace(stack, voxels=np.pad(stack.voxels, [(0, 256 - stack.voxels.shape[0]), (0, 0), (0, 0)]))


def median_seconds(work, repeats=5):
    times = []
    for repeat in range(repeats + 1):
        began = time.perf_counter()
        work(repeat)
        times.append(time.perf_counter() - began)
    return float(np.median(times[1:]))


def child(*arguments, repeats=1, clean=None):
    """The median seconds and peak gigabytes of a Python command."""
    runs = []
    for _ in range(repeats):
        if clean:
            shutil.rmtree(clean, ignore_errors=True)
        runs.append(
            subprocess.check_output([sys.executable, "-c", MEASURE, sys.executable, *map(str, arguments)]).split()
        )
    seconds, peak = np.median(np.array(runs, float), axis=0)
    return seconds, peak / (1e9 if sys.platform == "darwin" else 1e6)


def cold(stack, folder, frames=FRAMES, repeats=1):
    write_nifti(folder / "ed.nii.gz", stack.voxels, stack.affine, synthetic=False)
    command = ("synthesize", folder / "ed.nii.gz", "-o", folder / "out", "--frames", frames, "--device", "cpu")
    return child("-m", "PhaseFlowCore", *command, repeats=repeats, clean=folder / "out")


def warm(stack, device):
    # Another image each time, so that nothing is reused.
    return median_seconds(lambda n: synthesize(stack.voxels + n, spacing=stack.spacing, device=device))


def stages(stack, folder):
    engine, marks = Engine(device="cpu"), {}
    engine.synthesize(replace(stack), Options())
    result = engine.synthesize(stack, Options(), progress=lambda stage, _: marks.setdefault(stage, time.perf_counter()))
    marks["Writing the result files"] = time.perf_counter()
    result.save(folder / "stages")
    marks[""] = time.perf_counter()
    return {stage: marks[following] - marks[stage] for stage, following in pairwise(marks)}


def literal_paper(stack):
    """The published sizes with random weights, in float32, the anchor encoded as 30 frames as the paper has it."""
    config, engine = load_recipe("paper").model, Engine(device="cpu")
    vae = make_vae(config).eval()
    engine.model = replace(engine.model, config=config, vae=vae, motion=MotionModel(config).eval())
    began = time.perf_counter()
    engine.synthesize(stack, Options())
    return time.perf_counter() - began


def verdict(name, value, target, at_least=False):
    met = value >= target if at_least else value <= target
    print(f"{name:58}{value:8.2f}   target {'>=' if at_least else '<='} {target:<5g}{'met' if met else 'MISSED'}")


def main(folder):
    stack = benchmark_stack()
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads, stack {stack.voxels.shape}, {FRAMES} frames")
    images, grid = (
        torch.rand(300, 1, 256, 256),
        torch.nn.functional.affine_grid(
            0.97 * torch.eye(2, 3).expand(300, 2, 3), [300, 1, 256, 256], align_corners=False
        ),
    )
    seconds = {
        "Floor: grid_sample of 300 frames": median_seconds(
            lambda _: torch.nn.functional.grid_sample(images, grid, align_corners=False)
        ),
        "Warm synthesize": warm(stack, "cpu"),
        "Only the EF changed": median_seconds(lambda n: synthesize(stack, ef=30 + 5 * n, device="cpu")),
        "Paper preset, literally": literal_paper(stack),
        "import torch": child("-c", "import torch", repeats=5)[0],
    }
    seconds["Cold command"], peak = cold(stack, folder, repeats=5)
    if torch.cuda.is_available():
        seconds[f"Warm synthesize on {torch.cuda.get_device_name()}"] = warm(stack, "cuda")
    for name, value in (seconds | {f"  {stage}": value for stage, value in stages(stack, folder).items()}).items():
        print(f"{name:58}{value:8.3f} s")

    print()
    verdict("Cold command / import torch", seconds["Cold command"] / seconds["import torch"], 4)
    verdict("Warm / floor", seconds["Warm synthesize"] / seconds["Floor: grid_sample of 300 frames"], 10)
    verdict("Paper preset / warm", seconds["Paper preset, literally"] / seconds["Warm synthesize"], 50, at_least=True)
    verdict("Peak memory of the cold command, GB", peak, 1.5)
    finer = replace(
        stack, voxels=np.kron(stack.voxels, np.ones((3, 3, 1), "int16")), affine=stack.affine / [3, 3, 1, 1]
    )
    finer = replace(finer, voxels=np.pad(finer.voxels, [(0, 42), (0, 42), (0, 0)]))
    for name, larger in (("frames", cold(stack, folder, 10 * FRAMES)), ("voxels", cold(finer, folder))):
        verdict(f"Ten times the {name}: growth in time", larger[0] / seconds["Cold command"], 10)
        verdict(f"Ten times the {name}: growth in memory", larger[1] / peak, 10)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
