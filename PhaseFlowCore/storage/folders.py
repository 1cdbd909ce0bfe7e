"""Which folders a command may write into, how files arrive there together, and how work is resumed."""

import json
import os
import secrets
import shutil
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, Literal

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.storage.files import LOCK, PREFIX, BusyError, locked, patiently, read_json, write_json

_STAGING = f"{PREFIX}staging"


@dataclass(frozen=True)
class FolderKind:
    """A kind of output folder. Nothing in one is replaced unless it is provably ours."""

    noun: str
    """What it holds, for messages, as in "a training run"."""
    owns: Callable[[Path, str], bool]
    """Return whether the entry of this name in this folder is ours."""

    def check(self, folder: Path, names: Iterable[str] | None = None) -> None:
        """Refuse a folder in which one of `names` is somebody else's. None stands for all that it holds."""
        check_writable(folder)
        for name in entries_of(folder) if names is None else names:
            if os.path.lexists(folder / name) and not self.owns(folder, name):
                raise InputError(
                    f"Cannot write to {folder}: its {name} is not part of {self.noun} and is never replaced; "
                    "move it, or choose another output folder."
                )

    @contextmanager
    def claimed(self, folder: Path, names: Iterable[str] | None = None, *, wait: bool = True) -> Iterator[None]:
        """Make and check the folder, and keep other runs out of it meanwhile."""
        check_writable(folder)
        folder.mkdir(parents=True, exist_ok=True)
        try:
            with locked(folder / LOCK, wait=wait):
                self.check(folder, names)
                yield
        except BusyError as error:
            raise InputError(f"Another run is writing to {folder}; wait for it, or choose a new folder.") from error


def check_writable(folder: Path) -> None:
    """Refuse a folder that cannot be made or written in."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise InputError(f"Cannot write to {folder}: {nearest} is not a folder; choose another output folder.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write to {folder}: you may not write in {nearest}; choose another output folder.")


def entries_of(folder: Path) -> list[str]:
    """Return the names in a folder, but for our own hidden files and a file manager's. It need not exist."""
    return sorted(path.name for path in folder.glob("*") if not path.name.startswith((PREFIX, ".DS_Store")))


def file_sizes(folder: Path) -> dict[str, int]:
    """Return the bytes in each file below `folder`, by its relative path."""
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.stat().st_size for path in files}


@dataclass(frozen=True)
class FileSet:
    """Files that arrive in a folder together or not at all.

    A JSON index lists the others under "files" and arrives last, so a folder that has the index has the rest. They are
    first written to a hidden staging folder. One that holds its index is finished work and is never deleted: if it
    cannot be moved into place, the next run moves it.
    """

    noun: str
    index: str
    is_index: Callable[[dict[str, Any]], bool] = lambda _: True
    """Return whether a JSON object that lists files is ours."""

    @property
    def kind(self) -> FolderKind:
        """Return the kind of folder that holds such files beside any of the user's."""

        def owns(folder: Path, name: str) -> bool:
            index = self._read(folder / self.index)
            ours = [self.index, *index["files"]] if index else []
            return any(PurePosixPath(path).is_relative_to(name) for path in ours)

        return FolderKind(self.noun, owns)

    def read(self, folder: Path) -> dict[str, Any] | None:
        """Return the index in `folder`, if any, after finishing a move that an earlier run could not."""
        if self._staging_folders(folder):
            with self.guarded(folder):
                self._recover(folder)
        return self._read(folder / self.index)

    @contextmanager
    def guarded(self, folder: Path) -> Iterator[None]:
        """Wait for any other run that is writing to `folder`, and keep others waiting. It need not exist."""
        while True:
            if not (exists := folder.is_dir()):
                folder.parent.mkdir(parents=True, exist_ok=True)
            with locked(folder / LOCK if exists else _beside(folder, LOCK)):
                if folder.is_dir() == exists:
                    yield
                    return

    def publish(self, folder: Path, write: Callable[[Path], Mapping[str, Any]]) -> dict[str, Any]:
        """Replace the files in `folder`, and return the new index.

        `write` fills the folder that it is given, and returns the index's other entries.
        """
        with self.guarded(folder):
            self._recover(folder)
            # A folder that exists is filled in place: it may be a mount, a link or somebody's working directory.
            prefix = _beside(folder, _STAGING)
            staging = (folder if folder.is_dir() else prefix.parent) / f"{prefix.name}-{secrets.token_hex(4)}"
            try:
                staging.mkdir()
                (witness := staging / f"{PREFIX}untouched").touch()
                entries = write(staging)
                # Without locks, another run may have cleared the folder, and `write` made it again with files missing.
                witness.unlink()
                index = {**entries, "files": file_sizes(staging)}
                (staging / self.index).write_text(json.dumps(index, indent=2, allow_nan=False) + "\n", encoding="utf-8")
            except BaseException:
                shutil.rmtree(staging, ignore_errors=True)
                raise
            self._move_in(staging, folder)
        return index

    def _staging_folders(self, folder: Path) -> list[Path]:
        prefix = _beside(folder, _STAGING)
        return [*folder.glob(f"{prefix.name}-*"), *prefix.parent.glob(f"{prefix.name}-*")]

    def _recover(self, folder: Path) -> None:
        """Runs into one folder take turns, so whatever is staged when a turn begins was left by an earlier run."""
        stagings = self._staging_folders(folder)
        with ExitStack() as held:
            # This lock is a killed run's, and goes on release, or a live one's that began before the folder was made.
            if (earlier_lock := _beside(folder, LOCK)).exists():
                try:
                    held.enter_context(locked(earlier_lock, wait=False))
                except (BusyError, OSError):
                    stagings = [staging for staging in stagings if staging.parent == folder]
            for staging in stagings:
                if self._read(staging / self.index):
                    self._move_in(staging, folder)
                else:
                    shutil.rmtree(staging, ignore_errors=True)

    def _move_in(self, staging: Path, folder: Path) -> None:
        """Swap the folder's files for the staged ones. It can be stopped at any step and run again."""
        if not os.path.lexists(folder):
            with suppress(PermissionError):  # the files may still move one by one
                patiently(partial(staging.rename, folder))
                return
        replaced = folder / f"{PREFIX}replaced.json"
        staged = sorted(file_sizes(staging), key=lambda name: name == self.index)
        try:
            folder.mkdir(exist_ok=True)
            if self._read(folder / self.index):
                self.kind.check(folder, staged)
                patiently(partial((folder / self.index).replace, replaced))
            if earlier := self._read(replaced):
                for name in earlier["files"]:
                    patiently(partial((folder / name).unlink, missing_ok=True))
                for subfolder in {(folder / name).parent for name in earlier["files"]} - {folder}:
                    with suppress(OSError):  # it stays if the user has put something in it
                        subfolder.rmdir()
                patiently(replaced.unlink)
            self.kind.check(folder, staged)
            for name in staged:
                (folder / name).parent.mkdir(exist_ok=True)
                patiently(partial((staging / name).replace, folder / name))
        except PermissionError as error:
            raise PermissionError(
                f"another program holds a file in {folder} open, so the finished files wait in {staging}; "
                "close that program and run the command again"
            ) from error
        shutil.rmtree(staging, ignore_errors=True)

    def _read(self, path: Path) -> dict[str, Any] | None:
        index = read_json(path)
        if not (index and isinstance(index.get("files"), dict) and self.is_index(index)):
            return None
        # These names get deleted, so none may lead out of the folder.
        return None if any(Path(name).anchor or ".." in Path(name).parts for name in index["files"]) else index


def changed_files(folder: Path, index: Mapping[str, Any]) -> list[str]:
    """Return the listed files whose size is no longer the one that was saved."""
    sizes = index["files"]
    return [name for name in sizes if (folder / name).is_file() and (folder / name).stat().st_size != sizes[name]]


def is_intact(folder: Path, index: Mapping[str, Any]) -> bool:
    """Return whether every listed file is there, with the size that was saved."""
    return all((folder / name).is_file() for name in index["files"]) and not changed_files(folder, index)


def _beside(folder: Path, kind: str) -> Path:
    """Return a hidden name in the folder's parent that no other folder there has."""
    real = folder.resolve()
    return real.parent / f"{kind}-{zlib.crc32(os.fsencode(real.name)):08x}"


@dataclass(frozen=True)
class Checkpointed:
    """A piece of long work, such as a training stage, that is resumed only with the inputs that it began with."""

    folder: Path
    name: str

    def inputs(self, state: Literal["started", "done"]) -> dict[str, Any] | None:
        """Return what the work was begun or finished with, or None if that is not recorded."""
        return read_json(self.folder / f"{self.name}.{state}.json")

    def record(self, state: Literal["started", "done"], inputs: Mapping[str, Any]) -> None:
        """Note what the work is begun or finished with."""
        self.folder.mkdir(parents=True, exist_ok=True)
        write_json(self.folder / f"{self.name}.{state}.json", inputs)

    @property
    def checkpoint(self) -> Path:
        """Return where the state of unfinished work is saved, in a folder that holds its logs too."""
        return self.folder / self.name / "checkpoint.pt"

    def begin(self, inputs: Mapping[str, Any]) -> None:
        """Keep a checkpoint that was begun with these `inputs`, and remove any other with its TensorBoard logs."""
        if self.inputs("started") != inputs or not self.checkpoint.exists():
            self.checkpoint.parent.mkdir(parents=True, exist_ok=True)
            for stale in (self.checkpoint, *self.checkpoint.parent.rglob("events.out.tfevents.*")):
                stale.unlink(missing_ok=True)
            self.record("started", inputs)

    def finish(self, inputs: Mapping[str, Any]) -> None:
        """Note that the work's output has been written, and drop its checkpoint."""
        self.record("done", inputs)
        self.checkpoint.unlink(missing_ok=True)
