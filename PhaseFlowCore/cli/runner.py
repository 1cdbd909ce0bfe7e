"""Take one case from its files to its result folder. One model serves every case."""

import argparse
import os
from collections.abc import Mapping
from contextlib import nullcontext
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from PhaseFlowCore.cohorts.cases import Case, parse_settings
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.assembly import naming
from PhaseFlowCore.imaging.masks import read_mask
from PhaseFlowCore.imaging.reading import read_stack
from PhaseFlowCore.imaging.stack import Cine, Stack
from PhaseFlowCore.inputs import Inputs
from PhaseFlowCore.model.folder import model_fingerprint
from PhaseFlowCore.options import Job, Options
from PhaseFlowCore.results.exports import checked_exports
from PhaseFlowCore.results.folder import saved_summary
from PhaseFlowCore.results.saving import check_destination, fingerprint_of, save
from PhaseFlowCore.results.wholeness import is_whole
from PhaseFlowCore.results.writers import Writer
from PhaseFlowCore.version import __version__

if TYPE_CHECKING:
    from PhaseFlowCore.engine.engine import Engine


class EngineError(InputError):
    """The model or the device cannot be used, so no case can run."""


class Outcome(NamedTuple):
    summary: dict[str, Any]
    kept: bool
    """The folder already held this result."""


class Runner:
    def __init__(self, arguments: argparse.Namespace, job: Job) -> None:
        self._job = job
        self._model, self._device, self._overwrite = arguments.model, arguments.device, arguments.overwrite
        self._exports = checked_exports(arguments.exports)
        self._model_fingerprint = model_fingerprint(self._model)

    @cached_property
    def engine(self) -> "Engine":
        """Loaded on first use: refusing a file or keeping a result needs no torch."""
        from PhaseFlowCore.engine.engine import Engine

        try:
            engine = Engine(model=self._model, device=self._device)
        except InputError as error:
            raise EngineError(str(error)) from error
        print(f"Device: {engine.device}. {engine.device_reason}")
        return engine

    def run_case(self, case: Case, folder: Path) -> Outcome:
        if case.fault:
            raise InputError(case.fault)
        options, mask_path, es_path, series = parse_settings(case.settings)
        image = read_stack(case.path, series=series)
        mask = read_mask(mask_path) if mask_path else None
        es = read_stack(es_path) if es_path else None
        for path in filter(None, (case.path, mask_path, es_path)):
            _check_not_replaced(path, folder)
        return self.run_image(image, options, folder, mask=mask, es=es, source=case.path)

    def run_image(
        self,
        image: Stack | Cine,
        options: Options,
        folder: Path,
        *,
        mask: Stack | Cine | None = None,
        es: Stack | Cine | None = None,
        source: Path | None = None,
        more_files: Mapping[str, Writer] | None = None,
    ) -> Outcome:
        # Content, not paths or dates: a cohort that has been moved or copied still resumes.
        arrays = [array for each in (image, mask) if each for array in (each.voxels, each.affine)]
        # An anonymised copy is another input, or its DICOM export would keep the patient's name.
        identity = image.dicom_source and image.dicom_source.attributes
        later: list[Any] = [
            *(() if self._job == "synthesize" else (self._job,)),
            *(("es", es.voxels, es.affine) if es else ()),
        ]
        stated = {name: getattr(image, name, None) for name in ("acquired", "covers", "trigger_ms")}
        later += [part for name, value in stated.items() if value is not None for part in (name, value)]
        fingerprint = fingerprint_of(
            *arrays, image.heart_rate, identity, options.record(), self._model_fingerprint, *later
        )
        same = check_destination(folder, self._job, fingerprint, self._exports, self._overwrite)
        if same and self._is_enough(same, folder):
            return Outcome(same, kept=True)
        engine = self.engine
        with naming(source) if source else nullcontext():
            result = engine.run(self._job, Inputs(image, mask, es), options)
        summary = save(
            result,
            folder,
            overwrite=self._overwrite,
            exports=self._exports,
            fingerprint=fingerprint,
            more_files=more_files,
        )
        return Outcome(summary, kept=False)

    def _is_enough(self, saved: dict[str, Any], folder: Path) -> bool:
        if not is_whole(saved) or (self._overwrite and saved["version"] != __version__):
            return False
        return set(self._exports) <= set(saved["exports"]) and all((folder / name).exists() for name in saved["files"])


def _check_not_replaced(path: Path, folder: Path) -> None:
    real = Path(os.path.realpath(path))
    for name in (saved_summary(folder) or {}).get("files", ()):
        if (folder / name).resolve().is_relative_to(real) and not folder.resolve().is_relative_to(real):
            raise InputError(
                f"{path} is part of the result in {folder}, which would be replaced; choose another folder."
            )
