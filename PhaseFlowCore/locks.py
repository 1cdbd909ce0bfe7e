"""Let one process at a time work on a folder. The system ends a lock with its process, so a kill leaves none."""

import errno
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

LOCK = ".phaseflow-lock"
_POLL_INTERVAL_S = 0.05
_held: set[tuple[int, str]] = set()


class BusyError(Exception):
    """Another process, or thread, holds the lock."""


@contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[None]:
    """Hold the lock file `path`, which exists only meanwhile. A thread may take its own lock again."""
    if (holder := (threading.get_ident(), os.path.realpath(path))) in _held:
        yield
        return
    while (descriptor := _take(path)) is None:
        if not wait:
            raise BusyError(path)
        time.sleep(_POLL_INTERVAL_S)
    _held.add(holder)
    try:
        yield
    finally:
        _held.discard(holder)
        _release(path, descriptor)


def _take(path: Path) -> int | None:
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    # The last holder may have removed the file between our opening and our locking it.
    with suppress(FileNotFoundError):
        if _lock(descriptor) and os.path.samestat(os.fstat(descriptor), os.stat(path)):
            return descriptor
    os.close(descriptor)
    return None


def _lock(descriptor: int) -> bool:
    """False if another holds it. A file system without locks, as some clusters have, lets everybody pass."""
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return error.errno not in (errno.EACCES, errno.EAGAIN)
    return True


def _release(path: Path, descriptor: int) -> None:
    # Windows removes no file that anybody has open. Elsewhere it must go while it is still locked.
    steps = [path.unlink, lambda: os.close(descriptor)]
    for step in reversed(steps) if sys.platform == "win32" else steps:
        with suppress(OSError):
            step()
