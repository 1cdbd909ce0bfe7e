"""Progress and time left: a bar on a terminal, a line now and then in a log file."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TypeVar

from rich.console import Console
from rich.progress import Progress

T = TypeVar("T")
_LINE_INTERVAL_S = 30.0


@contextmanager
def progress(label: str, start: float = 0.0, *, show: bool = True) -> Iterator[Callable[[float], None]]:
    """Gives a function to call with the share of the work that is done, from `start` to 1."""
    console = Console(stderr=True, quiet=not show)
    if start:
        console.print(f"{label}: resuming at {start:.0%}")
    with Progress(console=console, disable=not console.is_terminal) as bar:
        task = bar.add_task(label, total=1)
        began = printed = time.monotonic()

        def report(share: float) -> None:
            nonlocal printed
            bar.update(task, completed=share)
            now = time.monotonic()
            if not console.is_terminal and (now - printed > _LINE_INTERVAL_S or share >= 1):
                left = timedelta(seconds=round((now - began) / (share - start) * (1 - share)))
                console.print(f"{label}: {share:.0%}, {left} left")
                printed = now

        yield report


def tracked(items: Iterable[T], label: str, total: int, *, show: bool = True) -> Iterator[T]:
    with progress(label, show=show) as report:
        for count, item in enumerate(items, start=1):
            yield item
            report(count / total)
