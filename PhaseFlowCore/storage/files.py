"""Write files whole or not at all, also while other processes write the same ones."""

import csv
import errno
import glob
import hashlib
import io
import json
import os
import re
import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

PREFIX = ".phaseflow-"
"""It begins the name of every lock and unfinished file, so that none is mistaken for a user's."""
LOCK = f"{PREFIX}lock"

# On Windows, a virus scanner or an indexer holds a new file open for a moment, and renaming it is refused meanwhile.
_RETRY_DELAYS_S = (0.02, 0.05, 0.1, 0.2, 0.4, 0.8)
# Nothing takes this long to write, so an older unfinished file was left by a run that was killed.
_ABANDONED_AFTER_S = 3600
# A spreadsheet runs a cell that starts so. Where its list separator is not the comma, ; and tab start cells too.
_FORMULA_START = re.compile(r'(^|[;\t\r\n])(?=[\s"]*[=+\-@])')
_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?([eE][+-]?\d+)?", re.ASCII)

T = TypeVar("T")


class BusyError(Exception):
    """Another process or thread holds the lock."""


@contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[None]:
    """Hold the lock file `path`, which exists only meanwhile. A thread may take its own lock again.

    The system releases a lock when its process ends, so a killed run leaves none held. A file system that has no
    locks, as on some clusters, lets every run pass.
    """
    from filelock import FileLock, Timeout  # Slicer uses the rest of this module before filelock is installed

    lock = FileLock(os.path.realpath(path), mode=0o666, is_singleton=True)
    try:
        lock.acquire(blocking=wait)
    except Timeout as error:
        raise BusyError(path) from error
    except OSError as error:
        if error.errno not in (errno.ENOLCK, errno.EOPNOTSUPP):
            raise
    try:
        yield
    finally:
        if lock.lock_counter <= 1:
            with suppress(OSError):  # on Windows the file is still open, and filelock removes it itself
                path.unlink()
        lock.release()


def patiently(action: Callable[[], T]) -> T:
    """Run a rename or a removal, and try it again for a second or two while the system refuses it."""
    for delay in _RETRY_DELAYS_S:
        with suppress(PermissionError):
            return action()
        time.sleep(delay)
    return action()


def write_whole(path: Path, content: bytes, *, keep_on_refusal: bool = True) -> None:
    """Replace `path` with `content` in one step.

    If the system goes on refusing, the error names a hidden file beside `path` that holds the content. Content that is
    cheap to make again need not be kept.
    """
    for leftover in path.parent.glob(f"{PREFIX}{glob.escape(path.name)}-*.partial"):
        with suppress(OSError):
            if time.time() - leftover.stat().st_mtime > _ABANDONED_AFTER_S:
                leftover.unlink()
    unfinished, is_kept = path.with_name(f"{PREFIX}{path.name}-{secrets.token_hex(4)}.partial"), False
    try:
        with unfinished.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())  # or a power cut could leave the name and no content
        is_kept = keep_on_refusal
        patiently(partial(unfinished.replace, path))
    finally:
        if not is_kept:
            unfinished.unlink(missing_ok=True)


def read_json(path: Path) -> dict[str, Any] | None:
    """Return the JSON object in `path`, or None if there is no such file or it holds anything else."""
    with suppress(OSError, ValueError, RecursionError):
        if isinstance(content := json.loads(path.read_bytes()), dict):
            return content
    return None


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    """Write strict JSON, which has no NaN, whole or not at all."""
    write_whole(path, (json.dumps(content, indent=2, allow_nan=False) + "\n").encode())


def cell(value: Any) -> Any:
    """Return a value as a CSV cell that no spreadsheet runs as a formula. Floats keep six digits."""
    if isinstance(value, str):
        return value if _NUMBER.fullmatch(value) else _FORMULA_START.sub(r"\1'", value)
    return f"{value:.6g}" if isinstance(value, float) else value


def table_bytes(rows: Sequence[Mapping[str, Any]], first_columns: Iterable[str] = ()) -> bytes:
    """Return rows of `cell` values as a CSV file, with the byte-order mark that Excel needs to read UTF-8."""
    columns = dict.fromkeys([*first_columns, *(column for row in rows for column in row)])
    table = csv.DictWriter(text := io.StringIO(), list(columns))
    table.writeheader()
    table.writerows(rows)
    return text.getvalue().encode("utf-8-sig", errors="backslashreplace")


def fingerprint_of(*parts: Any) -> str:
    """Return a hash of arrays, bytes and anything that JSON can hold. An array's layout in memory does not matter."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(f"{part.dtype.str}{part.shape}".encode())
            for block in part.T if part.ndim > 3 else [part.T]:
                digest.update(np.ascontiguousarray(block).data)
        else:
            digest.update(part if isinstance(part, bytes) else json.dumps(part, sort_keys=True).encode())
    return digest.hexdigest()[:32]
