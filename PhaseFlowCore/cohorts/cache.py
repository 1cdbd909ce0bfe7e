"""Prepared arrays on disk, mapped when needed, so that a cohort is never held in memory."""

import json
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np

from PhaseFlowCore.locks import LOCK, locked
from PhaseFlowCore.whole_files import partial_for

_SIZES = "sizes.json"


class CachedArrays:
    def __init__(self, folder: Path, prepare: Callable[[], dict[str, np.ndarray]]) -> None:
        """Calls `prepare` unless `folder` holds its result. Its path must say all that the arrays depend on."""
        self._folder = folder
        if self._is_whole():
            return
        folder.parent.mkdir(parents=True, exist_ok=True)
        with locked(folder.with_name(f"{LOCK}-{folder.name}")):
            if not self._is_whole():
                self._fill(prepare())

    def __getitem__(self, name: str) -> np.ndarray:
        return np.load(self._folder / f"{name}.npy", mmap_mode="r")

    def _is_whole(self) -> bool:
        try:
            return json.loads((self._folder / _SIZES).read_bytes()) == _sizes(self._folder)
        except (OSError, ValueError):
            return False

    def _fill(self, arrays: dict[str, np.ndarray]) -> None:
        (staging := partial_for(self._folder)).mkdir()
        try:
            for name, array in arrays.items():
                np.save(staging / f"{name}.npy", array)
            (staging / _SIZES).write_text(json.dumps(_sizes(staging)))
            if not self._is_whole():  # without locks, another process may have been quicker
                shutil.rmtree(self._folder, ignore_errors=True)
                staging.rename(self._folder)
        finally:
            shutil.rmtree(staging, ignore_errors=True)


def _sizes(folder: Path) -> dict[str, int]:
    return {path.name: path.stat().st_size for path in folder.glob("[!.]*.npy")}
