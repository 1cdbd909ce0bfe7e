"""Choose the subcommand, and turn what can go wrong into one sentence and an exit status."""

import argparse
import gc
import io
import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from typing import NoReturn

import PhaseFlowCore
from PhaseFlowCore.cli import jobs
from PhaseFlowCore.cli.flags import BAD_INPUT, FAILED, loading
from PhaseFlowCore.cli.terminal import out_of_memory
from PhaseFlowCore.errors import EXTRA_OF_MODULE, InputError, is_disk_full, is_out_of_memory, missing_extra
from PhaseFlowCore.options import JOBS

COMMANDS = ("demo", *JOBS, "train", "evaluate", "experiment", "check-gpu")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see {self.prog} --help.")


def build_parser() -> argparse.ArgumentParser:
    """Return the parser of every command. It sets `run`, which takes the arguments and returns the exit status."""
    parser = _Parser(prog="phaseflow", description=PhaseFlowCore.__doc__)
    parser.add_argument("--version", action="version", version=f"phaseflow {PhaseFlowCore.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in COMMANDS:
        if name in JOBS:
            about, add_arguments, run = (
                jobs.description(name),
                partial(jobs.add_arguments, name),
                partial(jobs.run, name),
            )
        else:
            module = import_module(f"PhaseFlowCore.cli.{name.replace('-', '_')}")
            about, add_arguments, run = module.__doc__ or "", module.add_arguments, module.run
        # Abbreviations would stop working whenever a new flag begins the same way.
        command = commands.add_parser(name, help=about.partition("\n")[0], description=about, allow_abbrev=False)
        add_arguments(command)
        command.set_defaults(run=run, command=name)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv`, by default the process's own, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A log file follows the run line by line, and no file name is unprintable.
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    command = None
    try:
        with loading():
            arguments = build_parser().parse_args(argv)
        command = arguments.command
        return arguments.run(arguments)
    except InputError as error:
        return _fail(str(error), BAD_INPUT)
    except ModuleNotFoundError as error:
        module = (error.name or "").partition(".")[0]
        if module not in EXTRA_OF_MODULE:
            raise
        return _fail(str(missing_extra(module)), BAD_INPUT)
    except KeyboardInterrupt:
        return _fail("Interrupted; run the same command again to go on.", FAILED)
    except (MemoryError, RuntimeError, OSError) as error:
        if is_out_of_memory(error):
            return _fail(out_of_memory(error, command), FAILED)
        if is_disk_full(error):
            return _fail("The disk is full; free some space and run the same command again to go on.", FAILED)
        if not isinstance(error, OSError):
            raise
        return _fail(f"The system refused to read or write: {error}.", FAILED)
    finally:
        if argv is not None:  # A caller's process goes on, so what `loading` froze must be collectable again.
            gc.unfreeze()


def _fail(message: str, status: int) -> int:
    print(f"phaseflow: {message}", file=sys.stderr)
    return status
