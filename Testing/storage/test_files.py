import csv
import errno
import fcntl
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from PhaseFlowCore.storage import files
from PhaseFlowCore.storage.files import (
    BusyError,
    cell,
    fingerprint_of,
    locked,
    read_json,
    table_bytes,
    write_json,
    write_whole,
)

HOLDER = """import sys, pathlib
from PhaseFlowCore.storage.files import locked
with locked(pathlib.Path(sys.argv[1])):
    print(flush=True)
    input()"""


def is_free(path):
    with suppress(BusyError), locked(path, wait=False):
        return True
    return False


def test_a_thread_may_take_its_own_lock_again_and_no_other_may(tmp_path):
    with ThreadPoolExecutor(1) as other, locked(path := tmp_path / "lock"):
        assert is_free(path) and not other.submit(is_free, path).result()
    assert is_free(path) and not list(tmp_path.iterdir())


def test_a_lock_ends_with_its_process(tmp_path):
    with subprocess.Popen([sys.executable, "-c", HOLDER, path := tmp_path / "lock"], stdin=-1, stdout=-1) as other:
        other.stdout.readline()
        assert not is_free(path)
        other.kill()
    assert is_free(path) and not list(tmp_path.iterdir())


def test_holders_take_turns_although_each_removes_the_lock_file(tmp_path):
    def increment(_):
        with locked(tmp_path / "lock"):
            counter.write_text(str(int(counter.read_text()) + 1))

    (counter := tmp_path / "counter").write_text("0")
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(increment, range(120)))
    assert counter.read_text() == "120"


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_lets_a_run_pass(tmp_path, monkeypatch, code):
    def flock(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(fcntl, "flock", flock)
    assert is_free(tmp_path / "lock") and not list(tmp_path.iterdir())


def test_writers_of_one_file_never_collide_and_clear_what_was_abandoned(tmp_path):
    (abandoned := tmp_path / ".phaseflow-[a].json-0123abcd.partial").touch()
    os.utime(abandoned, (0, 0))
    contents = [bytes([number]) * 100_000 for number in range(20)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda content: write_whole(tmp_path / "[a].json", content), contents))
    assert [path.read_bytes() in contents for path in tmp_path.iterdir()] == [True]


@pytest.fixture
def refuse(monkeypatch):
    """Refuse so many renames, as Windows does while a virus scanner has the file open."""

    def refuse(count):
        def replace(path, target):
            if next(refusals, None) is not None:
                raise PermissionError(errno.EACCES, "Access is denied", str(path))
            return os.replace(path, target)

        refusals = iter(range(count))
        monkeypatch.setattr(Path, "replace", replace)

    monkeypatch.setattr(files.time, "sleep", lambda _: None)
    return refuse


def test_a_refused_rename_is_tried_again(tmp_path, refuse):
    refuse(3)
    write_whole(tmp_path / "model", b"new")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"model": b"new"}


@pytest.mark.parametrize("is_kept", [True, False])
def test_a_rename_that_stays_refused_loses_neither_the_old_nor_the_new(tmp_path, refuse, is_kept):
    (tmp_path / "model").write_bytes(b"old")
    refuse(100)
    with pytest.raises(PermissionError) as refusal:
        write_whole(tmp_path / "model", b"new", keep_on_refusal=is_kept)
    kept = {Path(refusal.value.filename): b"new"} if is_kept else {}
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == {tmp_path / "model": b"old", **kept}


def test_a_full_disk_leaves_the_old_file_alone(tmp_path, monkeypatch):
    def fsync(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    write_json(path := tmp_path / "plan.json", {"steps": 1})
    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(OSError, match="No space"):
        write_json(path, {"steps": 2})
    assert read_json(path) == {"steps": 1} and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("content", [b"", b"[1]", b'{"cut": ', b"\xff\xfe\x00", b"[" * 100_000], ids=range(5))
def test_only_a_json_object_is_read(tmp_path, content):
    (tmp_path / "plan.json").write_bytes(content)
    assert read_json(tmp_path / "plan.json") is None and read_json(tmp_path) is None


def test_a_spreadsheet_runs_no_cell():
    values = {
        "=1+1": "'=1+1",
        " @a": "' @a",
        "a;-b": "a;'-b",
        "-18.5": "-18.5",
        "007": "007",
        "心": "心",
        1 / 3: "0.333333",
    }
    content = table_bytes([{"value": cell(value)} for value in values], ["case"])
    rows = list(csv.reader(content.decode("utf-8").splitlines()))
    assert rows == [["\ufeffcase", "value"], *(["", text] for text in values.values())]


def test_a_fingerprint_follows_content_and_not_layout():
    array = np.arange(48).reshape(2, 3, 4, 2)
    assert fingerprint_of(array, {"a": 1, "b": 2}) == fingerprint_of(np.asfortranarray(array), {"b": 2, "a": 1})
    others = [array, array[::-1], array.reshape(3, 2, 4, 2), array.view(np.uint64), array[..., 0]]
    assert len(set(map(fingerprint_of, others))) == len(others)
