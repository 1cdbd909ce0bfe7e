"""Carries out a plan."""

import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from packaging.requirements import Requirement

from PhaseFlowSlicerLib import Application
from PhaseFlowSlicerLib.Setup import Requirements, TorchBuilds
from PhaseFlowSlicerLib.Setup.PipFailure import PipFailure
from PhaseFlowSlicerLib.Setup.Requirements import TORCH, Plan
from PhaseFlowSlicerLib.Tasks import Progress, Task
from PhaseFlowSlicerLib.Worker.Client import Worker

_TAKE_STANDARD_BUILD = (
    "PyTorch's own server does not answer, or has no such build. Take the standard build from your usual package "
    "source instead? It is up to 3 GB on Linux, and uses no GPU on Windows."
)


def question(plan: Plan) -> str:
    """What the user must agree to first."""
    names = ", ".join(Requirement(text).name for text in (*plan.absent, *plan.private))
    paragraphs = [
        f"PhaseFlow needs to download and install these Python packages: {names}. "
        "Nothing that Slicer already has is replaced, and no image leaves this computer."
    ]
    if TORCH in plan.absent and _pyTorchExtension():
        paragraphs.append(
            "The PyTorch extension picks torch's build for your GPU, of up to 3 GB. Slicer may not respond meanwhile."
        )
    elif TORCH in plan.absent:
        paragraphs.append(TorchBuilds.forThisComputer().description)
    return "\n\n".join(paragraphs)


def install(plan: Plan, startWorker: Callable[[], Worker]) -> Task[None]:
    """Install the plan's packages, or raise PipFailure."""
    others = [text for text in plan.absent if text != TORCH]
    if TORCH in plan.absent and (extension := _pyTorchExtension()):
        yield Progress("Installing torch")
        with _installedVersionsHeld():
            _installTorch(extension)
    elif TORCH in plan.absent:
        yield from _installOwnTorch(startWorker)
    if others:
        yield from _add(startWorker, others)
    # Asked anew: what has just been installed may have brought a private package along.
    if private := Requirements.planFor((*plan.absent, *plan.private)).private:
        yield from _addPrivately(startWorker(), ["--no-deps", *private])
    if Requirements.planFor((*plan.absent, *plan.private)):
        raise PipFailure("pip reported success, but a package is still missing.")


def _installOwnTorch(startWorker: Callable[[], Worker]) -> Task[None]:
    torch = Requirement(TORCH).name + Requirements.torchVersions()
    if index := TorchBuilds.forThisComputer().url:
        try:
            return (yield from _add(startWorker, ["--index-url", index, "--retries", "1", torch]))
        except PipFailure as failure:
            if failure.cause not in ("connection", "unavailable") or not Application.confirm(_TAKE_STANDARD_BUILD):
                raise
    yield from _add(startWorker, [torch])


def _add(startWorker: Callable[[], Worker], arguments: list[str]) -> Task[None]:
    """Into Slicer's Python; or, if that would need other versions of Slicer's packages, for the worker alone."""
    try:
        with _installedVersionsHeld():
            yield from _pip(startWorker(), arguments)
    except PipFailure as failure:
        if failure.cause != "conflict":
            raise
        # Their dependencies come along, and the newest NumPy would take the place of the one that torch needs.
        yield from _addPrivately(startWorker(), [*arguments, *Requirements.neededByTorch()])


def _addPrivately(worker: Worker, arguments: list[str]) -> Task[None]:
    folder = Requirements.PRIVATE_PACKAGES
    earlier = set(folder.glob("*.dist-info"))
    yield from _pip(worker, ["--target", str(folder), "--upgrade", *arguments])
    # pip leaves the metadata of a version that it has replaced there, which would pass for the installed one.
    replaced = {path.name.partition("-")[0].lower() for path in set(folder.glob("*.dist-info")) - earlier}
    for path in earlier:
        if path.name.partition("-")[0].lower() in replaced:
            shutil.rmtree(path, ignore_errors=True)


def _pyTorchExtension() -> Any:
    if sys.platform == "darwin":  # no GPU build to choose there, and the extension would replace Slicer's numpy
        return None
    try:
        import PyTorchUtils
    except ImportError:
        return None
    return PyTorchUtils.PyTorchUtilsLogic()


def _installTorch(extension: Any) -> None:
    # The extension ends by importing torch. None in sys.modules makes that import fail, and keeps torch out of Slicer.
    modules: dict[str, Any] = sys.modules
    modules.setdefault("torch", None)
    try:
        extension.installTorch(askConfirmation=False, torchVersionRequirement=Requirements.torchVersions())
    except Exception as error:
        if not (isinstance(error, ImportError) and error.name == "torch"):
            raise PipFailure(f"{error!r}\n{getattr(error, 'output', '')}") from error
    finally:
        if modules["torch"] is None:
            del modules["torch"]


def _pip(worker: Worker, arguments: list[str]) -> Task[None]:
    options = ["--no-input", "--disable-pip-version-check", "--no-warn-script-location", "--only-binary", ":all:"]
    with closing(worker.ask("pip", arguments=["install", *options, *arguments])) as task:
        try:
            while True:
                next(task)
                news = re.findall(r"^ *((?:Collecting|Downloading|Installing) .{1,70})", worker.output(), re.MULTILINE)
                yield Progress(news[-1].strip() if news else "Installing")
        except StopIteration as end:
            status, output = end.value, worker.output()
    worker.stop()
    if status != 0:
        raise PipFailure(output)


@contextmanager
def _installedVersionsHeld() -> Iterator[None]:
    """Make every pip that starts meanwhile, the PyTorch extension's too, keep each package at its present version."""
    versions = Requirements.installedVersions(sys.path)
    versions.pop("pip", None)  # the extension's installer works only with certain versions of pip itself
    before = os.environ.get("PIP_CONSTRAINT", "")
    with TemporaryDirectory() as folder:
        constraints = Path(folder) / "constraints.txt"
        constraints.write_text("".join(f"{name}=={version}\n" for name, version in versions.items()))
        # A URL, since pip splits this variable at spaces.
        os.environ["PIP_CONSTRAINT"] = f"{before} {constraints.as_uri()}".strip()
        try:
            yield
        finally:
            os.environ.pop("PIP_CONSTRAINT")
            os.environ.update({"PIP_CONSTRAINT": before} if before else {})
