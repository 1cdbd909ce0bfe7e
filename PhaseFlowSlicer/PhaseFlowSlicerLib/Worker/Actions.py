"""What the worker can be asked to do. Each action imports what it needs, so that only a job pays for torch."""

import runpy
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.stack import Cine, Stack
from PhaseFlowCore.options import Job, Options
from PhaseFlowCore.pipeline.inputs import Inputs
from PhaseFlowCore.results.result import Result
from PhaseFlowCore.study.edits import Edit
from PhaseFlowSlicerLib.Worker.Server import Report

if TYPE_CHECKING:
    from PhaseFlowCore.pipeline.session import Session


class Actions:
    """Each public method is a request."""

    def __init__(self, report: Report) -> None:
        self._report = report
        self._session: Session | None = None

    def run(
        self, job: Job, inputs: list[Any], edits: list[Edit], options: Options, model: str | None, device: str
    ) -> Result:
        """Run a job. `inputs` are the images of Inputs."""
        given = replace(Inputs(*inputs), edits=tuple(edits))
        return self._started().run(job, given, options, model=model, device=device, progress=self._report)

    def listStacks(self, files: list[str]) -> list[dict[str, Any]]:
        """The usable stacks of a DICOM study, best first, as the fields of Catalog.Listed."""
        self._report("Looking for the short-axis stack", None)
        from PhaseFlowCore.imaging.dicom.reading import list_stacks

        try:
            stacks = list_stacks(files)
        except InputError:
            return []
        given = {Path(path): path for path in files}
        return [
            {"name": stack.description, "files": [given[path] for path in stack.files], "phases": stack.phases}
            for stack in stacks
        ]

    def read(self, path: str | list[str]) -> Stack | Cine:
        """A file, or the files of a DICOM stack."""
        self._report("Reading the image", None)
        from PhaseFlowCore.imaging.reading import read_stack

        return replace(read_stack(path), dicom_source=None)

    def export(self, beat: Result, folder: str, formats: list[str], dicomFiles: dict[str, list[str]]) -> None:
        """Save a result. `dicomFiles` are those of its inputs, by the names in the record's field `input`."""
        self._report("Writing the files", None)
        from PhaseFlowCore.results.saving import DICOM_EXPORTS

        if DICOM_EXPORTS & set(formats):
            from PhaseFlowCore.imaging.dicom.source import source_of_files

            sources = {name: source_of_files(files) for name, files in dicomFiles.items()}
            beat = replace(beat, dicom_sources=sources, ed=replace(beat.ed, dicom_source=sources.get("input")))
        beat.save(folder, exports=formats)

    def pip(self, arguments: list[str]) -> int:
        """pip's exit status. It runs in this very process, so that Cancel stops it; dismiss the worker afterwards."""
        sys.argv = ["pip", *arguments]
        try:
            runpy.run_module("pip", run_name="__main__")
        except SystemExit as end:
            return int(end.code or 0)
        return 0

    def _started(self) -> "Session":
        if self._session is None:
            self._report("Loading the model", None)
            try:
                from PhaseFlowCore.pipeline.session import Session
            except OSError as error:  # how torch reports a library that does not load
                raise ImportError("torch is installed but does not load") from error
            self._session = Session()
        return self._session
