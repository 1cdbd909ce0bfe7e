"""Take each case from its files to its result folder. One model serves every case."""

import argparse
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext, suppress
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from PhaseFlowCore.cli.flags import BAD_INPUT, DONE, FAILED, loading
from PhaseFlowCore.cli.terminal import print_case, with_progress, without_names
from PhaseFlowCore.cohorts.cases import Case, case_names, parse_settings
from PhaseFlowCore.cohorts.index_page import index_path
from PhaseFlowCore.cohorts.results_table import CohortTable, case_row, update_tables
from PhaseFlowCore.errors import InputError, is_disk_full
from PhaseFlowCore.imaging.assembly import naming
from PhaseFlowCore.imaging.masks import read_mask
from PhaseFlowCore.imaging.reading import read_stack
from PhaseFlowCore.methods.folder import ModelFolder
from PhaseFlowCore.notices import counted
from PhaseFlowCore.options import Job, Options
from PhaseFlowCore.pipeline.inputs import Inputs
from PhaseFlowCore.results.saving import DICOM_EXPORTS, SUMMARY, check_destination, checked_exports, is_whole, save
from PhaseFlowCore.results.summary import Summary
from PhaseFlowCore.version import __version__

if TYPE_CHECKING:
    from PhaseFlowCore.pipeline.engine import Engine


class EngineError(InputError):
    """The model or the device cannot be used, so no case can run."""


class Saved(NamedTuple):
    """A result in its folder."""

    summary: Summary
    is_kept: bool
    """Whether the folder already held it."""


Finish = Callable[[], Saved]
"""It writes the result. Any thread may call it."""


class Runner:
    """Run one job with a command's model, device and exports. No result replaces a file that one of `cases` reads."""

    def __init__(self, arguments: argparse.Namespace, job: Job, cases: Iterable[Case] = ()) -> None:
        self.job = job
        self._model, self._device, self._overwrite = arguments.model, arguments.device, arguments.overwrite
        self._exports = checked_exports(arguments.exports)
        self._model_fingerprint = ModelFolder.whole(self._model).fingerprint
        self._sources = {
            (_real(path), case.settings.get("series") if name == "input" else None)
            for case in cases
            for name, path in case.files.items()
        }
        self._files_in = cache(_files_in)

    @cached_property
    def engine(self) -> "Engine":
        """Return the engine, which loads on first use: refusing a file or keeping a result needs no torch."""
        with loading():
            from PhaseFlowCore.pipeline.engine import Engine

        try:
            engine = Engine(model=self._model, device=self._device)
        except InputError as error:
            raise EngineError(str(error)) from error
        print(f"Device: {engine.device}. {engine.device_reason}")
        return engine

    def begin_case(self, case: Case, folder: Path) -> Finish:
        """Read a case's files, and do all but the writing."""
        case.check()
        options, mask, es, series = parse_settings(case.settings)
        inputs = Inputs(
            read_stack(case.path, series=series),
            read_mask(mask) if mask else None,
            read_stack(es) if es else None,
            is_disposable=True,
        )
        return self.begin(inputs, options, folder, source=case.path)

    def begin(
        self,
        inputs: Inputs,
        options: Options,
        folder: Path,
        *,
        source: Path | None = None,
        more_files: Mapping[str, Callable[[Path], None]] | None = None,
    ) -> Finish:
        """Do all but the writing. Errors name `source`."""
        read = list(map(Path, inputs.files))
        fingerprint = inputs.fingerprint(self.job, options, self._model_fingerprint)
        check = partial(check_destination, folder, self.job, fingerprint, self._exports, self._overwrite)
        same = check(read)
        if same and is_whole(folder, same, self._exports) and not (self._overwrite and same["version"] != __version__):
            return partial(Saved, same, is_kept=True)
        if (folder / SUMMARY).exists():
            check(read := [*read, *self._inputs_near(folder)])

        engine = self.engine
        with naming(source) if source else nullcontext():
            device, result = engine.device, engine.run(self.job, inputs, options)
        if engine.device != device:
            print(f"Device: {engine.device}. {engine.device_reason}")

        def finish() -> Saved:
            summary = save(
                result, folder, overwrite=self._overwrite, exports=self._exports, inputs=read, more_files=more_files
            )
            return Saved(summary, is_kept=False)

        # pydicom's settings are the whole process's, so its writing cannot go on beside the next case's reading.
        is_dicom = DICOM_EXPORTS & {*self._exports, *(same["exports"] if same else ())}
        return partial(Saved, *finish()) if is_dicom else finish

    def _inputs_near(self, folder: Path) -> list[Path]:
        """Return the files that any case reads from a path within `folder`, or from a folder that holds it."""
        real = _real(folder)
        near = [(path, series) for path, series in self._sources if path.startswith(real) or real.startswith(path)]
        return [file for path, series in near for file in self._files_in(Path(path), series)]


def _real(path: Path) -> str:
    """Return a path without links, and with a final separator, so that it is a prefix of whatever lies within it."""
    return os.path.join(os.path.normcase(os.path.realpath(path)), "")


def _files_in(path: Path, series: str | None) -> list[Path]:
    if not path.is_dir():
        return [path]
    with suppress(InputError):
        return list(map(Path, read_stack(path, series=series).files))
    return []


def run_cohort(runner: Runner, cases: Sequence[Case], folder: Path, shard: tuple[int, int] | None) -> int:
    """Run each case into a folder of its own, and return the exit status. A bad case stops only itself.

    `shard` is (I, N), for every Nth case from the Ith on.
    """
    # The cases are named before sharding, so that every shard agrees on the names.
    index, count = shard or (1, 1)
    named = list(zip(case_names(cases), cases, strict=True))[index - 1 :: count]
    table = CohortTable(folder / (f"cohort-{index}-of-{count}.csv" if shard else "cohort.csv"))
    tally, statuses, notices = Counter[str](), set[int](), dict[str, None]()

    def close(name: str, case: Case, finish: Finish) -> None:
        try:
            summary, is_kept = finish()
        except Exception as error:
            if _stops_all(error):
                raise
            message = str(error) if isinstance(error, InputError) else without_names(error, runner.job)
            print(f"{name}: {message}", file=sys.stderr)
            table.add(case_row(name, case, error=message))
            statuses.add(BAD_INPUT if isinstance(error, InputError) else FAILED)
            tally["failed"] += 1
        else:
            table.add(case_row(name, case, summary))
            print_case(name, summary, is_kept=is_kept)
            notices[summary["notice"]] = None
            tally["skipped" if is_kept else "made"] += 1
            tally["review"] += summary["needs_review"]
        table.write(is_last=False)

    try:
        with closing(with_progress(named)) as each:
            _run_all(runner, each, folder, close)
    except BaseException:
        if table.own_rows:
            with suppress(OSError):
                table.write()  # so that the page has every case that was finished
        raise
    finally:
        update_tables(folder, table.own_rows, but=table.path)
    table.write(refresh=True)
    where = table.fault or f"The measurements are in {table.path}."
    print(f"{tally['made']} made, {tally['skipped']} skipped, {tally['failed']} failed. {where}")
    if table.has_page and not table.fault:
        print(f"Open {index_path(table.path)} to see the cases.")
    if doubtful := tally["review"]:
        print(f"{counted(doubtful, 'result')} need{'s' * (doubtful == 1)} review; see the column needs_review.")
    for notice in notices:
        print(notice)
    return FAILED if table.fault else min(statuses, default=DONE)


def _run_all(
    runner: Runner, named: Iterable[tuple[str, Case]], folder: Path, close: Callable[[str, Case, Finish], None]
) -> None:
    """Write each case while the next is computed. Whatever stops the run, the case being written is finished first."""
    with ThreadPoolExecutor(max_workers=1) as writer:
        writing, written_to = writer.submit(lambda: None), None
        for name, case in named:
            if written_to and any(_real(path).startswith(written_to) for path in case.files.values()):
                writing.result()
            try:
                finish = runner.begin_case(case, folder / name)
            except Exception as error:
                if _stops_all(error):
                    raise
                finish = partial(_fail, error)  # it waits for its turn, so that the cases are reported in order
            writing.result()
            writing, written_to = writer.submit(close, name, case, finish), _real(folder / name)
        writing.result()


def _fail(error: Exception) -> Saved:
    raise error


def _stops_all(error: Exception) -> bool:
    return isinstance(error, EngineError) or is_disk_full(error)
