"""Take one case from its files to its result folder. One model serves every case."""

import argparse
import os
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from PhaseFlowCore.cli.loading import loading
from PhaseFlowCore.cohorts.cases import Case, parse_settings
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.assembly import naming
from PhaseFlowCore.imaging.masks import read_mask
from PhaseFlowCore.imaging.reading import read_stack
from PhaseFlowCore.inputs import Inputs
from PhaseFlowCore.model.folder import model_fingerprint
from PhaseFlowCore.options import Job, Options
from PhaseFlowCore.results.exports import checked_exports
from PhaseFlowCore.results.folder import saved_summary
from PhaseFlowCore.results.saving import check_destination, fingerprint_of, save
from PhaseFlowCore.results.wholeness import is_whole
from PhaseFlowCore.version import __version__

if TYPE_CHECKING:
    from PhaseFlowCore.engine.engine import Engine

_STATED = ("acquired", "covers", "trigger_ms", "height_cm", "weight_kg")


class EngineError(InputError):
    """The model or the device cannot be used, so no case can run."""


class Outcome(NamedTuple):
    summary: dict[str, Any]
    kept: bool
    """The folder already held this result."""


Finish = Callable[[], Outcome]
"""Writes the result. Any thread may call it."""


class Runner:
    def __init__(self, arguments: argparse.Namespace, job: Job) -> None:
        self._job = job
        self._model, self._device, self._overwrite = arguments.model, arguments.device, arguments.overwrite
        self._exports = checked_exports(arguments.exports)
        self._model_fingerprint = model_fingerprint(self._model)

    @cached_property
    def engine(self) -> "Engine":
        """Loaded on first use: refusing a file or keeping a result needs no torch."""
        with loading():
            from PhaseFlowCore.engine.engine import Engine

        try:
            engine = Engine(model=self._model, device=self._device)
        except InputError as error:
            raise EngineError(str(error)) from error
        print(f"Device: {engine.device}. {engine.device_reason}")
        return engine

    def begin_case(self, case: Case, folder: Path) -> Finish:
        if case.fault:
            raise InputError(case.fault)
        options, mask_path, es_path, series = parse_settings(case.settings)
        image = read_stack(case.path, series=series)
        mask = read_mask(mask_path) if mask_path else None
        es = read_stack(es_path) if es_path else None
        for path in case.files:
            _check_not_replaced(path, folder)
        return self.begin(Inputs(image, mask, es), options, folder, source=case.path)

    def begin(
        self,
        inputs: Inputs,
        options: Options,
        folder: Path,
        *,
        source: Path | None = None,
        more_files: Mapping[str, Callable[[Path], None]] | None = None,
    ) -> Finish:
        """Do all but the writing."""
        fingerprint = self._fingerprint(inputs, options)
        # 0.1 read nothing that the file states beside its heart rate, and its results still match.
        saved = saved_summary(folder)
        if (
            saved
            and "job" not in saved
            and saved["fingerprint"] == self._fingerprint(inputs, options, with_stated=False)
        ):
            fingerprint = saved["fingerprint"]
        same = check_destination(folder, self._job, fingerprint, self._exports, self._overwrite)
        if same and self._is_enough(same, folder):
            return partial(Outcome, same, kept=True)
        engine = self.engine
        with naming(source) if source else nullcontext():
            device, result = engine.device, engine.run(self._job, inputs, options)
        if engine.device != device:
            print(f"Device: {engine.device}. {engine.device_reason}")

        def finish() -> Outcome:
            how: dict[str, Any] = {"overwrite": self._overwrite, "exports": self._exports, "more_files": more_files}
            return Outcome(save(result, folder, fingerprint=fingerprint, **how), kept=False)

        # pydicom's settings are the whole process's, so its writing cannot go on beside the next case's reading.
        is_dicom = "dicom" in (*self._exports, *(same["exports"] if same else ()))
        return partial(Outcome, *finish()) if is_dicom else finish

    def _fingerprint(self, inputs: Inputs, options: Options, with_stated: bool = True) -> str:
        """Of content, not of paths or dates: a cohort that has been moved or copied still resumes."""
        image, mask, es = inputs
        arrays = [array for each in (image, mask) if each for array in (each.voxels, each.affine)]
        # An anonymised copy is another input, or its DICOM export would keep the patient's name.
        identity = image.dicom_source and image.dicom_source.attributes
        later: list[Any] = [] if self._job == "synthesize" else [self._job]
        later += ["es", es.voxels, es.affine, es.synthetic, getattr(es, "trigger_ms", None)] if es else []
        stated = {name: getattr(image, name, None) for name in _STATED} if with_stated else {}
        stated["synthetic"] = (with_stated and image.synthetic) or None
        later += [part for name, value in stated.items() if value is not None for part in (name, value)]
        return fingerprint_of(*arrays, image.heart_rate, identity, options.record(), self._model_fingerprint, *later)

    def _is_enough(self, saved: dict[str, Any], folder: Path) -> bool:
        if not is_whole(saved) or (self._overwrite and saved["version"] != __version__):
            return False
        return set(self._exports) <= set(saved["exports"]) and all((folder / name).exists() for name in saved["files"])


def _check_not_replaced(path: str | Path, folder: Path) -> None:
    real = Path(os.path.realpath(path))
    for name in (saved_summary(folder) or {}).get("files", ()):
        if (folder / name).resolve().is_relative_to(real) and not folder.resolve().is_relative_to(real):
            raise InputError(
                f"{path} is part of the result in {folder}, which would be replaced; choose another folder."
            )
