import errno
import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import pytest

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.storage import files, folders
from PhaseFlowCore.storage.files import BusyError, locked
from PhaseFlowCore.storage.folders import Checkpointed, FileSet, FolderKind, is_intact

SET = FileSet("a set", "index.json")
OLD = {"a.txt": "old a", "b.txt": "old b", "sub/c.txt": "old c", "gone/d.txt": "old d"}
NEW = {"a.txt": "new", "e.txt": "newer", "sub/c.txt": "newest"}
STEPS = ((Path, "rename"), (Path, "replace"), (Path, "unlink"), (Path, "rmdir"), (folders, "file_sizes"))
WRITER = """import sys, pathlib
from PhaseFlowCore.storage.folders import FileSet
def write(staging):
    print(staging, flush=True)
    input()
FileSet("a set", "index.json").publish(pathlib.Path(sys.argv[1]), write)"""


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(files, "_RETRY_DELAYS_S", (0, 0, 0))


def publish(folder, texts):
    def write(staging):
        for name, text in texts.items():
            (staging / name).parent.mkdir(parents=True, exist_ok=True)
            (staging / name).write_text(text)
        return {}

    return SET.publish(folder, write)


def texts_in(folder):
    """Return every file's text by its path, hidden ones too, but for the index."""
    paths = (path for path in folder.rglob("*") if path.is_file() and path != folder / SET.index)
    return {path.relative_to(folder).as_posix(): path.read_text() for path in paths}


def test_a_set_replaces_its_own_files_and_no_others(tmp_path):
    publish(tmp_path, OLD)
    (tmp_path / "sub" / "mine.txt").write_text("mine")
    index = publish(tmp_path, NEW)
    assert texts_in(tmp_path) == NEW | {"sub/mine.txt": "mine"} and not (tmp_path / "gone").exists()
    assert index == SET.read(tmp_path) == {"files": {name: len(text) for name, text in NEW.items()}}


def test_finished_files_wait_while_a_users_file_is_in_their_way(tmp_path):
    publish(tmp_path, OLD)
    (tmp_path / "e.txt").write_text("mine")
    with pytest.raises(InputError, match=r"its e\.txt is not part of a set"):
        publish(tmp_path, NEW)
    assert texts_in(tmp_path).items() >= (OLD | {"e.txt": "mine"}).items()
    (tmp_path / "e.txt").unlink()
    assert SET.read(tmp_path) and texts_in(tmp_path) == NEW


@pytest.mark.parametrize("is_absolute", [False, True])
def test_an_index_cannot_claim_files_outside_its_folder(tmp_path, is_absolute):
    publish(tmp_path / "out", OLD)
    (mine := tmp_path / "mine").write_text("mine")
    (tmp_path / "out" / SET.index).write_text(json.dumps({"files": {str(mine) if is_absolute else "../mine": 4}}))
    with pytest.raises(InputError, match="never replaced"):
        publish(tmp_path / "out", NEW)
    assert mine.exists()


@pytest.mark.parametrize("fault", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
@pytest.mark.parametrize("name", ["old", "new"])
def test_a_failed_write_changes_nothing(tmp_path, fault, name):
    def write(staging):
        (staging / "a.txt").write_text("half")
        raise fault

    publish(tmp_path / "old", OLD)
    before = sorted(tmp_path.rglob("*")), texts_in(tmp_path)
    with pytest.raises(type(fault)):
        SET.publish(tmp_path / name, write)
    assert (sorted(tmp_path.rglob("*")), texts_in(tmp_path)) == before


@pytest.mark.parametrize("replacing", [False, True])
def test_a_kill_at_any_step_leaves_one_whole_set_or_none(tmp_path, monkeypatch, replacing):
    """A copy of the disk that is taken before each step is what a kill at that step would leave."""

    def after_a_copy(step):
        return lambda *args, **kwargs: shutil.copytree(disk, tmp_path / str(next(steps))) and step(*args, **kwargs)

    (disk := tmp_path / "disk").mkdir()
    steps = count()
    if replacing:
        publish(disk / "out", OLD)
    with monkeypatch.context() as patch:
        for owner, step in STEPS:
            patch.setattr(owner, step, after_a_copy(getattr(owner, step)))
        publish(disk / "out", NEW)

    step_count = next(steps)
    assert step_count >= (14 if replacing else 3)
    for folder in (tmp_path / str(step) / "out" for step in range(step_count)):
        if index := files.read_json(folder / SET.index):
            assert is_intact(folder, index)
        else:
            assert replacing or not folder.exists()
        index = SET.read(folder)
        found = index and {name: (folder / name).read_text() for name in index["files"]}
        assert found in (NEW, OLD if replacing else None)
        publish(folder, NEW)
        assert texts_in(folder) == NEW and [path.name for path in folder.parent.iterdir()] == ["out"]


@pytest.mark.parametrize("replacing", [False, True])
@pytest.mark.parametrize("refusals", [2, 1000])
def test_a_refusal_at_any_step_never_loses_finished_work(tmp_path, monkeypatch, replacing, refusals):
    """Windows refuses to rename or remove a file while a virus scanner, or a spreadsheet, has it open."""

    def refusing(step, refused, calls):
        def attempt(path, *args, **kwargs):
            if not path.name.startswith((files.LOCK, f"{files.PREFIX}untouched")) and next(calls) in refused:
                raise PermissionError(errno.EACCES, "Access is denied")
            return step(path, *args, **kwargs)

        return attempt

    failures = []
    for first in range(10 if replacing else 1):
        folder, calls = tmp_path / str(first) / "out", count()
        if replacing:
            publish(folder, OLD)
        with monkeypatch.context() as patch:
            for owner, step in STEPS[:3]:
                patch.setattr(owner, step, refusing(getattr(owner, step), range(first, first + refusals), calls))
            try:
                publish(folder, NEW)
            except PermissionError as error:
                failures.append(str(error))
        assert is_intact(folder, SET.read(folder)) and texts_in(folder) == NEW
        assert [path.name for path in folder.parent.iterdir()] == ["out"]
    assert len(failures) == (0 if refusals == 2 else first + 1)
    assert all("the finished files wait in" in failure for failure in failures)


@pytest.mark.parametrize("name", ["new", "."])
def test_a_live_process_is_waited_for_and_a_killed_ones_leftovers_are_cleared(tmp_path, name):
    command = [sys.executable, "-c", WRITER, tmp_path / name]
    with ThreadPoolExecutor() as pool, subprocess.Popen(command, stdin=-1, stdout=-1, text=True) as other:
        staging = Path(other.stdout.readline().strip())
        waiting = pool.submit(publish, tmp_path / name, NEW)
        with pytest.raises(TimeoutError):
            waiting.result(0.2)
        assert staging.is_dir()
        other.kill()
    waiting.result()
    assert texts_in(tmp_path / name) == NEW and not list(tmp_path.rglob(".*"))


def test_a_live_runs_staging_folder_is_left_alone_when_its_folder_appears_meanwhile(tmp_path):
    def write(staging):
        (tmp_path / "out").mkdir()
        assert other.submit(SET.read, tmp_path / "out").result() is None
        (staging / "a.txt").write_text("new")
        return {}

    with ThreadPoolExecutor(1) as other:
        SET.publish(tmp_path / "out", write)
    assert texts_in(tmp_path / "out") == {"a.txt": "new"}


def test_without_locks_a_staging_folder_that_was_cleared_is_never_published(tmp_path):
    def write(staging):
        shutil.rmtree(staging)
        (staging / "sub").mkdir(parents=True)
        return {}

    with pytest.raises(FileNotFoundError):
        SET.publish(tmp_path / "out", write)
    assert not list(tmp_path.iterdir())


RUN = FolderKind("a run", lambda _, name: name.endswith(".log"))


def test_a_folder_is_claimed_only_if_all_in_it_is_ours(tmp_path):
    for name in ("first.log", ".DS_Store", "thesis.tex"):
        (tmp_path / name).touch()
    with pytest.raises(InputError, match=r"its thesis\.tex is not part of a run"), RUN.claimed(tmp_path):
        pass
    with ThreadPoolExecutor(1) as other, RUN.claimed(tmp_path, ["first.log", "model"]):
        with pytest.raises(InputError, match="Another run is writing"):
            other.submit(RUN.claimed(tmp_path, [], wait=False).__enter__).result()
        assert isinstance(other.submit(locked(tmp_path / files.LOCK, wait=False).__enter__).exception(), BusyError)


@pytest.mark.parametrize("name", ["file", "file/below"])
def test_a_file_is_no_folder(tmp_path, name):
    (tmp_path / "file").write_text("mine")
    with pytest.raises(InputError, match="is not a folder"):
        RUN.check(tmp_path / name)


def test_work_is_resumed_only_with_the_inputs_that_it_began_with(tmp_path):
    (work := Checkpointed(tmp_path, "stage")).begin({"seed": 1})
    for name in ("checkpoint.pt", "events.out.tfevents.1", "notes.txt"):
        (tmp_path / "stage" / name).write_text(name)
    work.begin({"seed": 1})
    assert len(texts_in(tmp_path / "stage")) == 3
    work.begin({"seed": 2})
    assert list(texts_in(tmp_path / "stage")) == ["notes.txt"] and work.inputs("done") is None
    work.checkpoint.touch()
    work.finish({"seed": 2})
    assert work.inputs("done") == work.inputs("started") == {"seed": 2} and not work.checkpoint.exists()
