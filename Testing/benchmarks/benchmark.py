"""Speed and memory on a real stack of 10 x 256 x 256 and 30 frames, every ratio taken in this one run: `make bench`."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import PhaseFlowCore  # before torch, as a user's command has it, so that waiting threads sleep

# isort: split
import numpy as np
import torch

from PhaseFlowCore import complete, measure, read_stack, synthesize
from PhaseFlowCore.imaging.nifti import write_nifti
from PhaseFlowCore.imaging.phantom import make_phantom
from PhaseFlowCore.options import Options
from PhaseFlowCore.pipeline.engine import Engine
from PhaseFlowCore.pipeline.inputs import Inputs

FRAMES, CASES = 30, 10
FLOOR, WARM, COLD = "Floor: one grid_sample of 300 frames", "Warm synthesize", "Cold synthesize, all files written"
# A child's peak starts from its parent's, so a bare interpreter stands between this process and the one measured.
MEASURE = """import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def benchmark_stack():
    if "PHASEFLOW_DATA" not in os.environ:
        print("PHASEFLOW_DATA is not set, so the stack is a phantom.")
        return make_phantom(size=(256, 256, 10)).stack
    stack = read_stack(Path(os.environ["PHASEFLOW_DATA"]) / "acdc" / "patient002" / "patient002_frame01.nii.gz")
    return replace(stack, voxels=np.pad(stack.voxels, [(0, 256 - stack.voxels.shape[0]), (0, 0), (0, 0)]))


def finer(stack):
    """Ten times the voxels."""
    voxels = np.pad(np.kron(stack.voxels, np.ones((3, 3, 1), stack.voxels.dtype)), [(0, 42), (0, 42), (0, 0)])
    return replace(stack, voxels=voxels, affine=stack.affine / [3, 3, 1, 1])


def seconds_of(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def interleaved(works, repeats):
    """Median seconds. Each is run in turn, so that a slow spell of the machine falls on all alike."""
    rounds = [[seconds_of(lambda w=work, n=n: w(n)) for work in works.values()] for n in range(repeats + 1)]
    return dict(zip(works, np.median(rounds[1:], 0), strict=True))


def warm_seconds(stack, cine, repeats):
    images = torch.rand(300, 1, 256, 256)
    grid = torch.nn.functional.affine_grid(0.97 * torch.eye(2, 3).expand(300, 2, 3), [300, 1, 256, 256], False)
    how = {"spacing": stack.spacing, "device": "cpu"}
    # Another image each time, so that nothing is reused but what the name says.
    works = {
        FLOOR: lambda _: torch.nn.functional.grid_sample(images, grid, align_corners=False),
        WARM: lambda n: synthesize(stack.voxels + n, **how),
        "Only the EF changed": lambda n: synthesize(stack.voxels + n, ef=30 + n, **how),
    }
    if torch.cuda.is_available():
        works[f"{WARM} on {torch.cuda.get_device_name()}"] = lambda n: synthesize(
            stack.voxels + n, spacing=how["spacing"]
        )
    of_cines = {
        "Warm measure": lambda n: measure(cine + 2 * n, **how),
        "Warm complete, two slices with ED only": lambda n: complete(cine + 2 * n + 1, discard="3,4:1-29", **how),
    }
    return interleaved(works, 3 * repeats) | interleaved(of_cines, repeats)


def stage_seconds(stack, folder):
    engine, marks = Engine(device="cpu"), {}
    engine.run("synthesize", Inputs(stack), Options())
    result = engine.run(
        "synthesize", Inputs(stack), Options(), lambda stage, _: marks.setdefault(stage, time.perf_counter())
    )
    marks["Writing the result files"] = time.perf_counter()
    result.save(folder / "stages")
    marks[""] = time.perf_counter()
    return {f"  {stage}": marks[following] - marks[stage] for stage, following in pairwise(marks)}


def started(*arguments):
    return subprocess.Popen([sys.executable, "-c", MEASURE, sys.executable, *map(str, arguments)], stdout=-1)


def finished(process):
    """Seconds, and peak gigabytes."""
    seconds, peak = map(float, process.communicate()[0].split())
    return seconds, peak / (1e9 if sys.platform == "darwin" else 1e6)


class Commands:
    def __init__(self, folder):
        self.folder = folder

    def file(self, name, voxels, affine):
        write_nifti(path := self.folder / f"{name}.nii.gz", voxels, affine, synthetic=False)
        return path

    def start(self, *arguments, output="out"):
        shutil.rmtree(self.folder / output, ignore_errors=True)
        return started("-m", "PhaseFlowCore", *arguments, "-o", self.folder / output, "--device", "cpu")

    def run(self, *arguments):
        return finished(self.start(*arguments))

    def two_at_once(self, *arguments):
        return seconds_of(lambda: [*map(finished, [self.start(*arguments, output=name) for name in "ab"])])


def verdict(name, value, target):
    print(f"{name:58}{value:8.2f}   target {target:<6.3g}{'met' if value <= target else 'MISSED'}")


def main(folder, repeats):
    stack, commands = benchmark_stack(), Commands(folder)
    print(f"PhaseFlow {PhaseFlowCore.__version__}, torch {torch.__version__}, {torch.get_num_threads()} threads")
    beat = synthesize(stack, frames=FRAMES, noise="fresh")
    seconds = warm_seconds(stack, beat.cine, repeats)

    files = [commands.file(f"ed{n}", stack.voxels + n, stack.affine) for n in range(CASES)]
    one = "synthesize", files[0]
    runs = [(finished(started("-c", "import torch")), commands.run(*one)) for _ in range(2 * repeats - 1)]
    (seconds["import torch"], _), (seconds[COLD], peak) = np.median(runs, 0)
    seconds["Two commands at once"] = np.median([commands.two_at_once(*one) for _ in range(repeats)])
    cohort_seconds, cohort_peak = commands.run("synthesize", *files)
    seconds["Each further case of a cohort"] = (cohort_seconds - seconds[COLD]) / (CASES - 1)
    for name, value in (seconds | stage_seconds(stack, folder)).items():
        print(f"{name:58}{value:8.3f} s")

    print()
    for name, over, target in (
        (WARM, FLOOR, 6),
        ("Only the EF changed", FLOOR, 2.5),
        ("Warm measure", FLOOR, 60),
        ("Warm complete, two slices with ED only", FLOOR, 60),
        (COLD, "import torch", 2.2),
        ("Each further case of a cohort", WARM, 2),
    ):
        verdict(f"{name} / {over.split(':')[0].lower()}", seconds[name] / seconds[over], target)
    verdict("Two commands at once / in turn", seconds["Two commands at once"] / (2 * seconds[COLD]), 1.1)

    cine, large = commands.file("cine", beat.cine, stack.affine), finer(stack)
    verdict("Peak GB of synthesize", peak, 1.5)
    verdict("Peak GB of measure", commands.run("measure", cine)[1], 1.5)
    verdict("Peak GB of complete", commands.run("complete", cine, "--discard", "3,4:1-29")[1], 1.5)
    long = commands.file("long", beat.cine.repeat(10, 3), stack.affine)
    wide = commands.file(
        "wide",
        np.stack([finer(replace(stack, voxels=one)).voxels for one in np.moveaxis(beat.cine, 3, 0)], 3),
        large.affine,
    )
    for name, larger_peak in (
        ("frames, synthesize", commands.run(*one, "--frames", 10 * FRAMES)[1]),
        ("voxels, synthesize", commands.run("synthesize", commands.file("large", large.voxels, large.affine))[1]),
        ("frames, measure", commands.run("measure", long)[1]),
        ("voxels, measure", commands.run("measure", wide)[1]),
        ("frames, complete", commands.run("complete", long, "--discard", "3:40-120")[1]),
        ("voxels, complete", commands.run("complete", wide, "--discard", "3:4-12;6")[1]),
        ("cases", cohort_peak),
    ):
        verdict(f"Ten times the {name}: peak GB", larger_peak, 1.5)
        verdict(f"Ten times the {name}: growth of the peak", larger_peak / peak, 10)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3, help="of the slowest timings; the quick ones get more")
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), parser.parse_args().repeats)
