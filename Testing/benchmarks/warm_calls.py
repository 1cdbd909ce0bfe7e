"""Time warm calls for benchmark.py, in whichever release is first on the path.

It reads a call's name and a number from each line of its input, and prints the seconds. Each number gives another
image, so that nothing is reused but what the call's name says.
"""

import sys
import time
from functools import cache

import PhaseFlowCore  # before torch, as a user's command has it, so that waiting threads sleep

# isort: split
import numpy as np
import torch

from PhaseFlowCore import Cine, complete, measure, synthesize

path, device, clock = sys.argv[1], sys.argv[2], getattr(time, sys.argv[3])
stack, cine, spacing = (np.load(path)[name] for name in ("stack", "cine", "spacing"))
HOW = {"spacing": spacing, "device": device}
WARP = {} if PhaseFlowCore.__version__.startswith("0.2") else {"appearance": "warp"}


def timed(work, *arguments, **keywords):
    began = clock()
    work(*arguments, **keywords)
    return clock() - began


def floor(_):
    images = torch.rand(300, 1, 256, 256)
    grid = torch.nn.functional.affine_grid(0.97 * torch.eye(2, 3).expand(300, 2, 3), [300, 1, 256, 256], False)
    return timed(torch.nn.functional.grid_sample, images, grid, align_corners=False)


@cache
def editor():
    """Return what measures the one cine again with some edits, as Slicer's worker does."""
    from PhaseFlowCore.options import Options
    from PhaseFlowCore.pipeline.inputs import Inputs
    from PhaseFlowCore.pipeline.session import Session

    session, image = Session(), Cine(cine, np.diag([*spacing, 1]))
    return lambda *edits: session.run("measure", Inputs(image, edits=edits), Options(), device=device)


def edited(key_frame, number):
    from PhaseFlowCore.study.edits import Edit

    before = editor()()
    index, frame = stack.shape[2] // 2, before.summary[key_frame]
    return timed(editor(), Edit(index, frame, np.roll(before.labels[:, :, index, frame], 1 + number % 2, 0), "input"))


CALLS = {
    "floor": floor,
    "warp": lambda n: timed(synthesize, stack + 2 * n, **WARP, **HOW),
    "ef": lambda n: timed(synthesize, stack + 2 * n, ef=30 + n, **WARP, **HOW),
    "generated": lambda n: timed(synthesize, stack + 2 * n + 1, **HOW),
    "measure": lambda n: timed(measure, cine + 2 * n, **HOW),
    "complete": lambda n: timed(complete, cine + 2 * n + 1, discard="3,4:1-29", **HOW),
    "es_edit": lambda n: edited("es_frame", n),
    "ed_edit": lambda n: edited("ed_frame", n),
}

for name, number in map(str.split, sys.stdin):
    print(CALLS[name](int(number)), flush=True)
