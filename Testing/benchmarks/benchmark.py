"""Speed and memory on a stack of 10 x 256 x 256 and 30 frames, with every ratio taken in this one run: `make bench`.

It takes about three minutes. Release 0.2 is taken from the git history, and each of its calls is timed in turn with
the present code's. The stack is real if PHASEFLOW_DATA is set, and else a phantom.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import PhaseFlowCore  # before torch, as a user's command has it, so that waiting threads sleep

# isort: split
import numpy as np
import torch

from PhaseFlowCore import read_stack, synthesize
from PhaseFlowCore.imaging.nifti import write_nifti
from PhaseFlowCore.imaging.phantom import make_phantom
from PhaseFlowCore.options import Options
from PhaseFlowCore.pipeline.engine import Engine
from PhaseFlowCore.pipeline.inputs import Inputs

ROOT, RELEASE_COMMIT = Path(__file__).resolve().parents[2], "5ad507e"
FRAMES, CASES, GPU_TARGET_S, EDIT_TARGET_S = 30, 10, 0.15, 1.0
# By its name in warm_calls.py: the title, and the target as a multiple of release 0.2's time.
OF_A_STACK = {
    "floor": ("Floor: one grid_sample of 300 frames", None),
    "warp": ("Warm synthesize --appearance warp", 0.8),
    "ef": ("The same, with only the EF changed", 0.5),
    "generated": ("Warm synthesize, generated", 5),
}
OF_A_CINE = {
    "measure": ("Warm measure", 0.6),
    "complete": ("Warm complete, two slices with ED only", 0.6),
    "es_edit": ("Measuring again after an edit at ES", None),
    "ed_edit": ("Measuring again after an edit at ED", None),
}
WARM_CALLS = OF_A_STACK | OF_A_CINE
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


def release_in(folder):
    """Unpack release 0.2's package, and return the folder that holds it."""
    archive = folder / "release.zip"
    if subprocess.run(["git", "-C", ROOT, "archive", "-o", archive, RELEASE_COMMIT, "PhaseFlowCore"]).returncode:
        sys.exit("Release 0.2 is not in this checkout's git history; use a full clone, or give --warm-only.")
    shutil.unpack_archive(archive, folder / "release")
    return folder / "release"


def warm_seconds(roots, arrays, arguments):
    """Return each release's median seconds. All are run in turn, so that a slow spell falls on them alike."""
    clock = "process_time" if arguments.cpu_time else "perf_counter"
    command = [sys.executable, Path(__file__).with_name("warm_calls.py"), arrays, arguments.device, clock]
    times = [defaultdict(list) for _ in roots]
    with ExitStack() as running:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        paths = [{"PYTHONPATH": os.pathsep.join([str(root), *sys.path])} for root in roots]
        workers = [running.enter_context(subprocess.Popen(command, env=os.environ | path, **pipes)) for path in paths]
        for calls, repeats in ((OF_A_STACK, 3 * arguments.repeats), (OF_A_CINE, arguments.repeats)):
            for number in range(repeats + 1):
                for name, (_, target) in calls.items():
                    for worker, own in list(zip(workers, times, strict=True))[: None if target else 1]:
                        print(name, number, file=worker.stdin, flush=True)
                        own[name].append(float(worker.stdout.readline()))
    return [{name: np.median(values[1:]) for name, values in own.items()} for own in times]


def print_stages(stack, device, folder):
    engine, marks = Engine(device=device), {}
    engine.run("synthesize", Inputs(stack), Options())

    def mark(stage, _=None):
        if stage not in marks:
            if device == "cuda":
                torch.cuda.synchronize()
            marks[stage] = time.perf_counter()

    mark("Finding the heart")
    result = engine.run("synthesize", Inputs(stack), Options(), mark)
    if folder:
        mark("Writing the result files")
        result.save(folder / "stages")
    mark("")
    print("\nThe stages of one generated beat:")
    for stage, following in pairwise(marks):
        print(f"  {stage:42}{marks[following] - marks[stage]:8.3f} s")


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

    def cases(self, stack):
        return [self.file(f"ed{n}", stack.voxels + n, stack.affine) for n in range(CASES)]

    def start(self, *arguments, output="out"):
        shutil.rmtree(self.folder / output, ignore_errors=True)
        return started("-m", "PhaseFlowCore", *arguments, "-o", self.folder / output, "--device", "cpu")

    def run(self, *arguments):
        return finished(self.start(*arguments))

    def two_at_once(self, *arguments):
        return seconds_of(lambda: [*map(finished, [self.start(*arguments, output=name) for name in "ab"])])


def outcome(value, target):
    return f"   target {target:<6.3g}{'met' if value <= target else 'MISSED'}"


def verdict(name, value, target):
    print(f"{name:58}{value:8.2f}{outcome(value, target)}")


def print_warm_calls(device, seconds, released=None):
    print(f"\n{'':44}{'seconds':>8}{'/ floor':>9}" + f"{'0.2':>8}{'/ 0.2':>8}" * bool(released))
    for name, (title, target) in WARM_CALLS.items():
        line = f"{title:44}{seconds[name]:8.3f}{seconds[name] / seconds['floor']:9.1f}"
        if released and target:
            ratio = seconds[name] / released[name]
            line += f"{released[name]:8.3f}{ratio:8.2f}{outcome(ratio, target)}"
        print(line)
    print()
    verdict("Seconds after an edit, at ED or ES", max(seconds["es_edit"], seconds["ed_edit"]), EDIT_TARGET_S)
    if device == "cuda":
        verdict(f"Seconds of a generated beat on {torch.cuda.get_device_name()}", seconds["generated"], GPU_TARGET_S)


def print_commands(commands, stack, warm, repeats):
    files = commands.cases(stack)
    one = "synthesize", files[0]
    runs = [(finished(started("-c", "import torch")), commands.run(*one)) for _ in range(repeats)]
    (importing, _), (cold, peak) = np.median(runs, 0)
    further, together = (commands.run("synthesize", *files)[0] - cold) / (CASES - 1), commands.two_at_once(*one)
    print()
    verdict(f"Cold synthesize ({cold:.2f} s) / import torch", cold / importing, 2.2)
    verdict(f"Each further case of a cohort ({further:.2f} s) / warm call", further / warm, 1.5)
    verdict(f"Two commands at once ({together:.2f} s) / in turn", together / (2 * cold), 1.1)
    verdict("Peak GB of synthesize", peak, 1.5)


def print_memory(commands, stack, beat):
    files = commands.cases(stack)
    one = "synthesize", files[0]
    peak = commands.run(*one)[1]
    cine, large = commands.file("cine", beat.cine, stack.affine), finer(stack)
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
        ("cases", commands.run("synthesize", *files)[1]),
    ):
        verdict(f"Ten times the {name}: peak GB", larger_peak, 1.5)
        verdict(f"Ten times the {name}: growth of the peak", larger_peak / peak, 10)


def main(folder, arguments):
    stack, commands, device = benchmark_stack(), Commands(folder), arguments.device
    is_whole = device == "cpu" and not arguments.warm_only
    roots = [ROOT, release_in(folder)] if is_whole else [ROOT]
    print(f"PhaseFlow {PhaseFlowCore.__version__}, torch {torch.__version__}, {torch.get_num_threads()} threads")
    beat = synthesize(stack, frames=FRAMES, noise="fresh", device=device)
    np.savez(arrays := folder / "arrays.npz", stack=stack.voxels, cine=beat.cine, spacing=stack.spacing)
    seconds = warm_seconds(roots, arrays, arguments)
    print_warm_calls(device, *seconds)
    print_stages(stack, device, folder if is_whole else None)
    if is_whole and not arguments.cpu_time:
        print_commands(commands, stack, seconds[0]["generated"], arguments.repeats)
    if arguments.memory:
        print_memory(commands, stack, beat)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3, help="of the slowest timings; the quick ones get more")
    parser.add_argument("--warm-only", action="store_true", help="time only the present code's warm calls")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu", help="cuda implies --warm-only")
    parser.add_argument("--cpu-time", action="store_true", help="count the warm calls' CPU seconds, on a busy machine")
    parser.add_argument("--memory", action="store_true", help="add the peaks at ten times the size, which takes long")
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), parser.parse_args())
