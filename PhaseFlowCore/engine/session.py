"""The one cache: the last model, and what was prepared of the last input. The API and Slicer's worker each hold one."""

from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from threading import Lock
from typing import Any, TypeVar

from PhaseFlowCore.engine.engine import Engine
from PhaseFlowCore.engine.preparation import Prepared, preparation_key
from PhaseFlowCore.engine.room import check_job
from PhaseFlowCore.imaging.stack import Cine, Stack, same_image
from PhaseFlowCore.inputs import Inputs
from PhaseFlowCore.model.folder import SHIPPED_MODEL, ModelPath
from PhaseFlowCore.options import Job, Options
from PhaseFlowCore.vocabulary import Progress, quietly

Image = Stack | Cine
AnyImage = TypeVar("AnyImage", bound=Image)


class Session:
    def __init__(self) -> None:
        self._lock = Lock()
        self._engine: tuple[Any, Engine] | None = None
        self._last: tuple[Inputs, object, Prepared] | None = None

    def run(
        self,
        job: Job,
        inputs: Inputs,
        options: Options,
        *,
        model: ModelPath = None,
        device: str = "auto",
        progress: Progress = quietly,
    ) -> Any:
        check_job(job, inputs, options)
        with self._lock:
            engine = self._engine_for(model, device, progress)
            key = engine.device, preparation_key(options)
            if not (self._last and self._last[1] == key and _are_same(self._last[0], inputs)):
                self._last = None
                # Private copies: a caller may change an array in place between calls.
                inputs = Inputs(_copy(inputs.image), inputs.mask and _copy(inputs.mask), inputs.es and _copy(inputs.es))
                self._last = inputs, key, engine.prepare(inputs, options, progress)
            result = engine.run(job, inputs, options, progress, self._last[2])
        return replace(result, ed=_copy(result.ed), summary=deepcopy(result.summary))

    def _engine_for(self, model: ModelPath, device: str, progress: Progress) -> Engine:
        folder = SHIPPED_MODEL if model is None else Path(model).absolute()
        # With the files' stamps, a model that was changed on disk loads again.
        key = folder, device, [(file.st_mtime_ns, file.st_size) for file in map(Path.stat, sorted(folder.glob("*.*")))]
        if self._engine is None or self._engine[0] != key:
            progress("Loading the model", 0.0)
            self._engine = self._last = None
            self._engine = key, Engine(folder, device)
        return self._engine[1]


def _are_same(first: Inputs, second: Inputs) -> bool:
    return all(one is other is None or same_image(one, other) for one, other in zip(first, second, strict=True))


def _copy(image: AnyImage) -> AnyImage:
    return replace(image, voxels=image.voxels.copy(order="K"), affine=image.affine.copy())
