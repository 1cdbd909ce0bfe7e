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
    """Yield a function to call with the fraction of the work that is done, from `start` to 1."""
    console = Console(stderr=True, quiet=not show)
    if start:
        console.print(f"{label}: resuming at {start:.0%}")
    with Progress(console=console, disable=not console.is_terminal) as bar:
        task = bar.add_task(label, total=1)
        began = printed = time.monotonic()

        def report(fraction: float) -> None:
            nonlocal printed
            bar.update(task, completed=fraction)
            now = time.monotonic()
            if not console.is_terminal and (now - printed > _LINE_INTERVAL_S or fraction >= 1):
                left = timedelta(seconds=round((now - began) / (fraction - start) * (1 - fraction)))
                console.print(f"{label}: {fraction:.0%}, {left} left")
                printed = now

        yield report


def tracked(items: Iterable[T], label: str, total: int, *, show: bool = True) -> Iterator[T]:
    """Yield `total` items, and show the progress through them."""
    with progress(label, show=show) as report:
        for count, item in enumerate(items, start=1):
            yield item
            report(count / total)
