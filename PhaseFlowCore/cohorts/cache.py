"""Prepared arrays on disk, mapped when needed, so that a cohort is never held in memory."""

import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np

from PhaseFlowCore.storage.files import LOCK, locked
from PhaseFlowCore.storage.folders import FileSet, is_intact

_ARRAYS = FileSet("a cache of arrays", "arrays.json")


class CachedArrays:
    """Named arrays in a folder, which several processes may share."""

    def __init__(self, folder: Path, prepare: Callable[[], dict[str, np.ndarray]]) -> None:
        """Call `prepare` unless `folder` holds its result. The folder's path must say all that the arrays depend on."""
        self._folder = folder

        def write(staging: Path) -> dict[str, str]:
            for name, array in prepare().items():
                np.save(staging / f"{name}.npy", array)
            return {}

        if not self._is_whole():
            folder.parent.mkdir(parents=True, exist_ok=True)
            with locked(folder.with_name(f"{LOCK}-{folder.name}")):
                if not self._is_whole():
                    shutil.rmtree(folder, ignore_errors=True)
                    _ARRAYS.publish(folder, write)

    def __getitem__(self, name: str) -> np.ndarray:
        return np.load(self._folder / f"{name}.npy", mmap_mode="r")

    def _is_whole(self) -> bool:
        index = _ARRAYS.read(self._folder)
        return index is not None and is_intact(self._folder, index)
