"""Progress and time left: a bar on a terminal, a line now and then in a log file."""

import time
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import TypeVar

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

T = TypeVar("T")
_LINE_INTERVAL_S = 30.0


def tracked(items: Iterable[T], label: str, total: int, done: int = 0, *, show: bool = True) -> Iterator[T]:
    console = Console(stderr=True, quiet=not show)
    if done:
        console.print(f"{label}: resuming at {done} of {total}")
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, disable=not console.is_terminal) as bar:
        task = bar.add_task(label, total=total, completed=done)
        started = printed = time.monotonic()
        for count, item in enumerate(items, start=1):
            yield item
            bar.advance(task)
            now = time.monotonic()
            if not console.is_terminal and (now - printed > _LINE_INTERVAL_S or done + count == total):
                left = timedelta(seconds=round((now - started) / count * (total - done - count)))
                console.print(f"{label}: {done + count} of {total}, {left} left")
                printed = now
