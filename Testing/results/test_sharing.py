"""Several runs at once, and a disk that fills."""

import errno
import io
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

from PhaseFlowCore import InputError, locks
from PhaseFlowCore.mishaps import is_disk_full
from PhaseFlowCore.options import Options
from PhaseFlowCore.results.folder import changed_files, file_sizes, saved_summary, staging
from PhaseFlowCore.results.preview.film import Film
from PhaseFlowCore.results.preview.movies import write_mp4
from PhaseFlowCore.whole_files import write_whole
from Testing.cli.stand_in import known_result, without_drawing

HOLDER = """import sys, pathlib
from PhaseFlowCore.results.folder import staging
with staging(pathlib.Path(sys.argv[1])) as partial:
    print(partial, flush=True)
    input()"""


@pytest.fixture(autouse=True)
def no_drawing(monkeypatch):
    without_drawing(monkeypatch)


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("name", ["new", "."])
def test_runs_into_one_folder_leave_one_whole_result(tmp_path, name, overwrite):
    folder, results = tmp_path / name, [known_result(options=Options(ef=ef)) for ef in (20, 30, 40, 50)]
    with ThreadPoolExecutor(4) as pool:
        saves = [pool.submit(result.save, folder, overwrite=overwrite, exports=["dicom"]) for result in results]
    refusals = [save.exception() for save in saves if save.exception()]
    assert len(refusals) == (0 if overwrite else 3)
    assert all(isinstance(refusal, InputError) and "--overwrite" in str(refusal) for refusal in refusals)
    summary = saved_summary(folder)
    assert file_sizes(folder).keys() == {*summary["files"], "summary.json"} and not changed_files(folder, summary)
    assert len(summary["files"]) == 7 + 25 and (folder / "preview.gif").read_text() == str(summary["ef_percent"])
    assert not list(tmp_path.rglob(".*"))


@pytest.mark.parametrize("name", ["new", "."])
def test_a_live_process_is_waited_for_and_a_killed_ones_leftovers_are_cleared(tmp_path, name):
    command, pipes = [sys.executable, "-c", HOLDER, tmp_path / name], {"stdin": -1, "stdout": -1, "text": True}
    with ThreadPoolExecutor() as pool, subprocess.Popen(command, **pipes) as other:
        partial = Path(other.stdout.readline().strip())
        saving = pool.submit(known_result().save, tmp_path / name)
        time.sleep(0.3)
        assert partial.is_dir() and not saving.done()
        other.kill()
    saving.result()
    assert saved_summary(tmp_path / name) and not list(tmp_path.rglob(".*"))


def test_without_locks_a_staging_folder_that_was_cleared_is_never_published(tmp_path):
    with pytest.raises(FileNotFoundError), staging(tmp_path / "out") as partial:
        shutil.rmtree(partial)
        (partial / "dicom").mkdir(parents=True)
        (partial / "summary.json").write_text("{}")
    assert not list(tmp_path.iterdir())


def test_the_lock_on_windows_and_on_a_file_system_that_has_none(tmp_path, monkeypatch):
    def locking(descriptor, mode, length):
        raise OSError(answers.pop(), "no")

    answers = [errno.ENOLCK, errno.EACCES]
    monkeypatch.setitem(sys.modules, "msvcrt", SimpleNamespace(locking=locking, LK_NBLCK=2))
    monkeypatch.setattr(locks, "sys", SimpleNamespace(platform="win32"))
    with pytest.raises(locks.BusyError), locks.locked(tmp_path / "lock", wait=False):
        pass
    with locks.locked(tmp_path / "lock", wait=False):
        assert not answers
    assert not list(tmp_path.iterdir())


def test_writers_of_one_file_never_collide_and_clear_what_was_abandoned(tmp_path):
    (abandoned := tmp_path / ".plan.json.0123abcd.partial").touch()
    os.utime(abandoned, (0, 0))
    contents = [bytes([number]) * 100_000 for number in range(40)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda content: write_whole(tmp_path / "plan.json", content), contents))
    assert [path.read_bytes() in contents for path in tmp_path.iterdir()] == [True]


def test_a_disk_that_fills_during_the_movie_is_called_full(tmp_path, monkeypatch, capfd):
    class Full(io.BytesIO):
        def write(self, content):
            raise OSError(errno.ENOSPC, "No space left on device")

    result = known_result()
    monkeypatch.setattr(Path, "open", lambda *_, **__: Full())
    with pytest.raises(OSError) as failure:
        write_mp4(tmp_path / "preview.mp4", Film(result))
    assert is_disk_full(failure.value) and "Traceback" not in capfd.readouterr().err
