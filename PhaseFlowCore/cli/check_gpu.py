"""Run each job on the GPU and on the CPU, compare the results, and print the times. It needs no input."""

import argparse
import time
from typing import TYPE_CHECKING

from PhaseFlowCore.cli.flags import DONE, FAILED, add_model_flag, loading
from PhaseFlowCore.options import Job, Options

if TYPE_CHECKING:
    from PhaseFlowCore.pipeline.engine import Engine
    from PhaseFlowCore.pipeline.inputs import Inputs
    from PhaseFlowCore.results.result import Result

# A GPU's networks run in half precision, so a few labels differ.
_MOST_EF_APART, _LEAST_DICE = 1.0, 0.98
_SIZE, _CINE_FRAMES, _REPEATS = (256, 256, 10), 12, 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add its one flag."""
    add_model_flag(parser)


def run(arguments: argparse.Namespace) -> int:
    """Print the comparison, and return FAILED if the GPU's results differ from the CPU's."""
    with loading():
        from PhaseFlowCore.pipeline.engine import Engine
        from PhaseFlowCore.study.labels import dice
        from PhaseFlowCore.vocabulary import LV

    gpu, cpu = (Engine(arguments.model, device) for device in ("cuda", "cpu"))
    print(f"{gpu.device_reason} On a phantom of {' x '.join(map(str, _SIZE))} voxels, the quickest of {_REPEATS} runs:")
    print(f"{'':12}{'GPU ms':>8}{'CPU ms':>8}{'EFs apart':>11}{'LV Dice':>9}")
    verdicts = []
    for job, inputs in _trials(tracks=gpu.model.method.tracks).items():
        (ours, our_ms), (theirs, their_ms) = (_timed(engine, job, inputs) for engine in (gpu, cpu))
        apart = abs(ours.summary["ef_percent"] - theirs.summary["ef_percent"])
        overlap = dice(ours.labels == LV, theirs.labels == LV)
        verdicts.append(apart <= _MOST_EF_APART and overlap >= _LEAST_DICE)
        print(
            f"{job:12}{our_ms:8.0f}{their_ms:8.0f}{apart:11.2f}{overlap:9.3f}  {'agree' if verdicts[-1] else 'DIFFER'}"
        )
    print("The GPU agrees with the CPU." if all(verdicts) else "The GPU differs from the CPU; use --device cpu.")
    return DONE if all(verdicts) else FAILED


def _trials(*, tracks: bool) -> "dict[Job, Inputs]":
    from dataclasses import replace

    import numpy as np

    from PhaseFlowCore.imaging.phantom import make_phantom_cine
    from PhaseFlowCore.pipeline.inputs import Inputs

    cine = make_phantom_cine(frames=_CINE_FRAMES, size=_SIZE).cine
    trials: dict[Job, Inputs] = {"synthesize": Inputs(cine.frame(0))}
    if tracks:
        gapped = replace(cine, voxels=cine.voxels * (np.arange(_CINE_FRAMES) % 4 != 3))
        trials["measure"], trials["complete"] = Inputs(cine), Inputs(gapped)
    return trials


def _timed(engine: "Engine", job: Job, inputs: "Inputs") -> tuple["Result", float]:
    """Return the result and its least time in ms. It is on the host by then, so the GPU needs no synchronizing."""
    times = []
    for _ in range(_REPEATS):
        began = time.perf_counter()
        result = engine.run(job, inputs, Options())
        times.append(1000 * (time.perf_counter() - began))
    return result, min(times)
