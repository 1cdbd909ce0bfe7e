"""Keep the last model and the work done on the last input. The API and Slicer's worker each hold one session."""

from dataclasses import replace
from pathlib import Path
from threading import Lock
from typing import Any

from PhaseFlowCore.methods.folder import SHIPPED_MODEL, ModelPath
from PhaseFlowCore.options import Job, Options
from PhaseFlowCore.pipeline.engine import Engine, check_job
from PhaseFlowCore.pipeline.inputs import Inputs
from PhaseFlowCore.pipeline.preparation import Cache
from PhaseFlowCore.vocabulary import Progress, quietly


class Session:
    """It is safe to share between threads, and a caller may change its arrays between runs."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._cache = Cache()
        self._last: tuple[Inputs, Cache] | None = None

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
        """Run a job as `Engine.run` does, and repeat only the steps whose inputs have changed since the last."""
        check_job(job, inputs, options)
        folder = SHIPPED_MODEL if model is None else Path(model).absolute()
        # With the files' stamps in its key, a model that was changed on disk loads again.
        stamps = [(file.st_mtime_ns, file.st_size) for file in map(Path.stat, sorted(folder.glob("*.*")))]

        def load() -> Engine:
            progress("Loading the model", 0.0)
            return Engine(folder, device)

        with self._lock:
            engine = self._cache.get("load", (folder, device, stamps), load)
            inputs = replace(inputs)  # without digests that were taken before its arrays last changed
            # The cache refers to the last inputs' arrays, so it holds only while those too are as they were.
            if not (self._last and self._last[0].may_stand_for(inputs)):
                self._last = inputs, Cache()
            result = engine.run(job, inputs, options, progress, self._last[1])
        return replace(result, cine=result.cine.copy(order="K")) if job == "measure" else result
