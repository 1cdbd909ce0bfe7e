"""First use: real pip, in the real worker, on tiny wheels in a folder of the test's own."""

import importlib
import os
import subprocess
import sys
import sysconfig
import tomllib
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from packaging.version import Version
from PhaseFlowSlicerLib.Setup import Installer, Requirements
from PhaseFlowSlicerLib.Setup.Requirements import FOR_MP4, FOR_SYNTHESIS, TORCH, Plan

from Testing.slicer_extension import scenes


def wheel_files(name, version, requires=""):
    info = f"{name}-{version}.dist-info"
    return {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        + (f"Requires-Dist: {requires}\n" if requires else ""),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/RECORD": "",
    }


@pytest.fixture
def site(app, tmp_path, monkeypatch):
    """Slicer bundles bundled 1. The newest `small` would upgrade it."""
    wheels, prefix = tmp_path / "wheels", tmp_path / "Slicer 5.12"
    site = Path(sysconfig.get_path("purelib", vars={"base": prefix}))
    wheels.mkdir()
    for release in (("bundled", 2), ("small", 1, "bundled"), ("small", 2, "bundled>=2")):
        with zipfile.ZipFile(wheels / f"{release[0]}-{release[1]}-py3-none-any.whl", "w") as wheel:
            for name, text in wheel_files(*release).items():
                wheel.writestr(name, text)
    for name, text in wheel_files("bundled", 1).items():
        (site / name).parent.mkdir(parents=True, exist_ok=True)
        (site / name).write_text(text)
    monkeypatch.syspath_prepend(site)
    settings = {"PIP_NO_INDEX": 1, "PIP_FIND_LINKS": wheels, "PIP_PREFIX": prefix, "PIP_CONFIG_FILE": os.devnull}
    for name, value in (settings | {"PYTHONPATH": site}).items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.delenv("PIP_CONSTRAINT", raising=False)
    monkeypatch.setattr(Requirements, "PRIVATE_PACKAGES", tmp_path / "private")
    monkeypatch.setattr(app.logic, "_worker", None)
    yield site
    app.logic.stopWorker()


def click_needing(app, monkeypatch, *requirements):
    monkeypatch.setattr(Requirements, "FOR_FILES", requirements)
    app.dialogs.path = "absent.nii"
    app.click("loadFileButton")
    return app.ui.errorLabel.text


def test_the_requirements_are_the_packages(request):
    project = tomllib.loads((request.config.rootpath / "pyproject.toml").read_text())["project"]
    # rich serves the command line, and SimpleITK compressed DICOM, which Slicer reads itself.
    assert set(FOR_SYNTHESIS) == {each for each in project["dependencies"] if not each.startswith(("rich", "Simple"))}
    assert list(FOR_MP4) == project["optional-dependencies"]["mp4"]


def test_nothing_is_installed_without_consent(app, site, monkeypatch):
    scenes.choose(app)
    monkeypatch.setattr(Requirements, "FOR_SYNTHESIS", ("small>=1", "bundled>=1"))
    app.click("synthesizeButton")
    [question] = app.dialogs.questions
    assert "packages: small." in question and "Nothing was installed" in app.ui.errorLabel.text
    assert Requirements.installedVersions([str(site)]) == {"bundled": Version("1")}


def test_installing_keeps_what_slicer_bundles_and_goes_on_with_the_job(app, site, monkeypatch):
    app.dialogs.agree = True
    assert "absent.nii" in click_needing(app, monkeypatch, "small>=1")
    assert Requirements.installedVersions([str(site)]) == {"bundled": Version("1"), "small": Version("1")}
    click_needing(app, monkeypatch, "small>=1")
    assert len(app.dialogs.questions) == 1 and "PIP_CONSTRAINT" not in os.environ


def test_a_bundled_package_that_is_too_old_gets_a_private_copy(app, site, monkeypatch):
    monkeypatch.delenv("PIP_PREFIX")
    app.dialogs.agree = True
    assert "absent.nii" in click_needing(app, monkeypatch, "bundled>=2")
    assert Requirements.installedVersions([str(site)]) == {"bundled": Version("1")}
    assert Requirements.installedVersions([str(Requirements.PRIVATE_PACKAGES)]) == {"bundled": Version("2")}


def test_a_failed_download_gets_a_sentence_and_pips_words_are_logged(app, site, monkeypatch, caplog):
    app.dialogs.agree = True
    assert "could not be installed" in click_needing(app, monkeypatch, "small>=3")
    assert "small>=3" in caplog.text


def test_torch_comes_through_the_pytorch_extension_and_stays_out_of_slicer(app, site, monkeypatch):
    calls = []

    def install_torch(askConfirmation=False, forceComputationBackend=None, torchVersionRequirement=None):
        calls.append(torchVersionRequirement)
        subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", "small"], check=True)
        calls.append(importlib.import_module("torch"))

    extension = SimpleNamespace(PyTorchUtilsLogic=lambda: SimpleNamespace(installTorch=install_torch))
    monkeypatch.setitem(sys.modules, "PyTorchUtils", extension)
    monkeypatch.delitem(sys.modules, "torch", raising=False)
    monkeypatch.setattr(sys, "platform", "linux")
    plan = Plan((TORCH,), ())
    assert "picks the build for your GPU" in Installer.question(plan)
    list(app.logic.install(plan))
    assert calls == [">=2.2"] and "torch" not in sys.modules
    assert Requirements.installedVersions([str(site)])["bundled"] == Version("1")


def test_without_the_pytorch_extension_pip_installs_torch_and_the_user_is_told(app, monkeypatch):
    asked = []
    monkeypatch.setattr(Installer, "_pip", lambda _worker, arguments: asked.append(arguments) or ())
    monkeypatch.setattr(sys, "platform", "linux")
    plan = Plan((TORCH, "nibabel>=5.2"), ())
    assert "PyTorch extension is not installed" in Installer.question(plan)
    list(Installer.install(plan, lambda: None))
    assert asked == [[TORCH, "nibabel>=5.2"]]


@pytest.mark.parametrize(
    ("platform", "torch", "private"), [("darwin", None, True), ("linux", None, False), ("linux", "2.2.2", True)]
)
def test_torch_2_2_gets_numpy_1_for_the_worker_alone(monkeypatch, platform, torch, private):
    versions = {"torch": torch and Version(torch), "numpy": Version("2.3.4")}
    monkeypatch.setattr(Requirements, "_workersVersion", versions.get)
    monkeypatch.setattr(Requirements.platform, "machine", lambda: "x86_64")
    monkeypatch.setattr(sys, "platform", platform)
    assert Requirements.planFor([TORCH, "numpy>=1.26"]).private == (("numpy>=1.26.4,<2",) if private else ())
