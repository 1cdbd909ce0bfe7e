"""The one cache: the last model, and what was prepared of the last input. The API and Slicer's worker each hold one."""

from dataclasses import replace
from pathlib import Path
from threading import Lock
from typing import Any, TypeVar

from PhaseFlowCore.engine.engine import Engine
from PhaseFlowCore.engine.preparation import Prepared
from PhaseFlowCore.imaging.stack import Cine, Stack, same_image
from PhaseFlowCore.model.folder import SHIPPED_MODEL, ModelPath
from PhaseFlowCore.options import Options
from PhaseFlowCore.results.synthesis import Synthesis
from PhaseFlowCore.vocabulary import Progress, quietly

Image = Stack | Cine
AnyImage = TypeVar("AnyImage", bound=Image)


class Session:
    def __init__(self) -> None:
        self._lock = Lock()
        self._engine: tuple[Any, Engine] | None = None
        self._last: tuple[list[Image | None], int | None, Prepared] | None = None

    def synthesize(
        self,
        image: Image,
        options: Options,
        *,
        mask: Image | None = None,
        model: ModelPath = None,
        device: str = "auto",
        progress: Progress = quietly,
    ) -> Synthesis:
        with self._lock:
            engine = self._engine_for(model, device, progress)
            if not (self._last and self._last[1] == options.ed_frame and _are_same(self._last[0], [image, mask])):
                self._last = None
                # Private copies: a caller may change an array in place between calls.
                image, mask = _copy(image), mask and _copy(mask)
                prepared = engine.prepare(image, options, mask=mask, progress=progress)
                self._last = [image, mask], options.ed_frame, prepared
            result = engine.synthesize(image, options, progress=progress, prepared=self._last[2])
        return replace(result, ed=_copy(result.ed))

    def _engine_for(self, model: ModelPath, device: str, progress: Progress) -> Engine:
        folder = SHIPPED_MODEL if model is None else Path(model).absolute()
        # With the files' stamps, a model that was changed on disk loads again.
        key = folder, device, [(file.st_mtime_ns, file.st_size) for file in map(Path.stat, sorted(folder.glob("*.*")))]
        if self._engine is None or self._engine[0] != key:
            progress("Loading the model", 0.0)
            self._engine = self._last = None
            self._engine = key, Engine(folder, device)
        return self._engine[1]


def _are_same(first: list[Image | None], second: list[Image | None]) -> bool:
    return all(one is other is None or same_image(one, other) for one, other in zip(first, second, strict=True))


def _copy(image: AnyImage) -> AnyImage:
    return replace(image, voxels=image.voxels.copy(order="K"), affine=image.affine.copy())
