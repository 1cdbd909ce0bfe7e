"""Slow work as generators. Each step returns at once, so a timer can drive it; closing it cancels it."""

import time
from collections.abc import Generator
from typing import NamedTuple, TypeVar

POLL_INTERVAL_S = 0.02


class Progress(NamedTuple):
    """What a task is doing."""

    stage: str
    fraction: float | None = None
    """From 0 to 1, or None where nobody can tell."""


Value = TypeVar("Value")
Task = Generator[Progress, None, Value]


def wait(task: Task[Value]) -> Value:
    """Run a task to its end, for scripts. This blocks Slicer."""
    try:
        while True:
            next(task)
            time.sleep(POLL_INTERVAL_S)
    except StopIteration as end:
        return end.value
