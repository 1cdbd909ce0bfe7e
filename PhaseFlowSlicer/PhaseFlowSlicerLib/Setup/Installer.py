"""Carries out a plan."""

import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from packaging.requirements import Requirement

from PhaseFlowSlicerLib.Failure import Failure
from PhaseFlowSlicerLib.Setup import Requirements
from PhaseFlowSlicerLib.Setup.Requirements import TORCH, Plan
from PhaseFlowSlicerLib.Tasks import Progress, Task
from PhaseFlowSlicerLib.Worker.Client import Worker

_FAILED = (
    "The Python packages could not be installed; check the internet connection, the free disk space and your "
    "permission to write to Slicer's folder. The application log has the details."
)


def question(plan: Plan) -> str:
    """What the user must agree to first."""
    names = ", ".join(Requirement(text).name for text in (*plan.absent, *plan.private))
    paragraphs = [
        f"PhaseFlow needs to download and install these Python packages: {names}. "
        "Nothing that Slicer already has is replaced, and no image leaves this computer."
    ]
    if TORCH in plan.absent:
        paragraphs.append("torch is up to 3 GB and takes some minutes.")
        if _pyTorchExtension():
            paragraphs.append("The PyTorch extension picks the build for your GPU. Slicer may not respond meanwhile.")
        elif sys.platform != "darwin":
            paragraphs.append(
                "The PyTorch extension is not installed, so you will get torch's standard build, which may not use "
                "your GPU. The CPU is enough. To use the GPU, cancel and install that extension first."
            )
    return "\n\n".join(paragraphs)


def install(plan: Plan, startWorker: Callable[[], Worker]) -> Task[None]:
    absent = list(plan.absent)
    with _installedVersionsHeld():
        if TORCH in absent and (extension := _pyTorchExtension()):
            yield Progress("Installing torch")
            _installTorch(extension)
            absent.remove(TORCH)
        if absent:
            yield from _pip(startWorker(), absent)
    if plan.private:
        target = ["--target", str(Requirements.PRIVATE_PACKAGES), "--upgrade", "--no-deps"]
        yield from _pip(startWorker(), [*target, *plan.private])
    if Requirements.planFor((*plan.absent, *plan.private)):
        raise Failure(_FAILED, "pip reported success, but a package is still missing.")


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
        extension.installTorch(askConfirmation=False, torchVersionRequirement=TORCH.removeprefix("torch"))
    except Exception as error:
        if not (isinstance(error, ImportError) and error.name == "torch"):
            raise Failure(_FAILED, repr(error)) from error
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
        raise Failure(_FAILED, output)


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
