"""Prepared arrays on disk, mapped when needed, so that a cohort is never held in memory."""

import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np


class CachedArrays:
    def __init__(self, folder: Path, prepare: Callable[[], dict[str, np.ndarray]]) -> None:
        """Calls `prepare` unless `folder` already holds its result."""
        self._folder = folder
        if folder.exists():
            return
        staging = folder.with_name(f"{folder.name}.partial")
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir(parents=True)
        for name, array in prepare().items():
            np.save(staging / f"{name}.npy", array)
        staging.rename(folder)

    def __getitem__(self, name: str) -> np.ndarray:
        return np.load(self._folder / f"{name}.npy", mmap_mode="r")
