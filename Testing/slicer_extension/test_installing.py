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
from PhaseFlowSlicerLib.Setup import Installer, Requirements, TorchBuilds
from PhaseFlowSlicerLib.Setup.PipFailure import PipFailure
from PhaseFlowSlicerLib.Setup.Requirements import FOR_EXPORT, FOR_SYNTHESIS, TORCH, Plan

from Testing.slicer_extension import scenes


def wheel_files(name, version, requires=""):
    info = f"{name}-{version}.dist-info"
    return {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        + (f"Requires-Dist: {requires}\n" if requires else ""),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/RECORD": "",
    }


def write_wheel(folder, *release):
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(folder / f"{release[0]}-{release[1]}-py3-none-any.whl", "w") as wheel:
        for name, text in wheel_files(*release).items():
            wheel.writestr(name, text)


@pytest.fixture
def site(app, tmp_path, monkeypatch):
    """Slicer bundles bundled 1. The newest `small` would upgrade it."""
    wheels, prefix = tmp_path / "wheels", tmp_path / "Slicer 5.12"
    site = Path(sysconfig.get_path("purelib", vars={"base": prefix}))
    for release in (("bundled", 2), ("small", 1, "bundled"), ("small", 2, "bundled>=2")):
        write_wheel(wheels, *release)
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
    needed = [each for each in project["dependencies"] if not each.startswith(("rich", "Simple"))]
    assert set(FOR_SYNTHESIS) == {each for each in needed if ";" not in each} | {TORCH}
    for name, extra in {"mp4": "mp4", "seg": "dicom", "sr": "dicom"}.items():
        assert list(FOR_EXPORT[name]) == project["optional-dependencies"][extra]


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


def test_packages_that_conflict_go_to_the_worker_alone_with_the_numpy_that_torch_needs(
    app, site, tmp_path, monkeypatch
):
    """The test's "numpy" is `bundled`. An earlier installation has left too new a one to the worker."""
    monkeypatch.delenv("PIP_PREFIX")
    write_wheel(tmp_path / "wheels", "bundled", 3)
    (stale := Requirements.PRIVATE_PACKAGES / "bundled-3.dist-info").mkdir(parents=True)
    (stale / "METADATA").write_text(wheel_files("bundled", 3)["bundled-3.dist-info/METADATA"])
    monkeypatch.setattr(Requirements, "neededByTorch", lambda: ["bundled<3"])
    app.dialogs.agree = True
    assert "absent.nii" in click_needing(app, monkeypatch, "small>=2")
    assert sorted(path.name for path in stale.parent.iterdir()) == ["bundled-2.dist-info", "small-2.dist-info"]
    assert Requirements.installedVersions([str(site)]) == {"bundled": Version("1")}


def test_a_missing_version_gets_a_sentence_and_pips_words_are_logged(app, site, monkeypatch, caplog):
    app.dialogs.agree = True
    sentence = click_needing(app, monkeypatch, "small>=3")
    assert "has no version" in sentence and "connection" not in sentence and "small>=3" in caplog.text


@pytest.mark.parametrize(
    ("output", "words"),
    [
        ("ERROR: ResolutionImpossible: for help visit", "versions conflict"),
        ("Retrying (Retry(total=0, ...)) after NewConnectionError\nNo matching distribution found", "connection"),
        ("OSError: [Errno 28] No space left on device", "disk is full"),
        ("OSError: [WinError 5] Access is denied", "may not write"),
        ("OSError: [WinError 206] The filename or extension is too long", "enable long paths"),
        ("Something new", "installed. The application log"),
    ],
)
def test_a_failure_of_pip_is_put_down_to_its_own_cause(output, words):
    assert words in str(PipFailure(output))


def test_torch_comes_through_the_pytorch_extension_and_stays_out_of_slicer(app, site, monkeypatch):
    calls = []

    def install_torch(askConfirmation=False, forceComputationBackend=None, torchVersionRequirement=None):
        calls.append(torchVersionRequirement)
        subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", "small"], check=True)
        calls.append(importlib.import_module("torch"))

    extension = SimpleNamespace(PyTorchUtilsLogic=lambda: SimpleNamespace(installTorch=install_torch))
    monkeypatch.setitem(sys.modules, "PyTorchUtils", extension)
    monkeypatch.delitem(sys.modules, "torch", raising=False)
    monkeypatch.setattr(Requirements, "sys", SimpleNamespace(platform="win32", path=sys.path))
    plan = Plan((TORCH,), ())
    assert "PyTorch extension picks" in Installer.question(plan)
    list(app.logic.install(plan))
    assert calls == [">=2.2,!=2.13.*"] and "torch" not in sys.modules
    assert Requirements.installedVersions([str(site)])["bundled"] == Version("1")


def pretend_gpu(tmp_path, monkeypatch, driver, capability):
    program = tmp_path / "bin" / "nvidia-smi"
    program.parent.mkdir()
    program.write_text(f'#!/bin/sh\ncase "$1" in *driver*) echo {driver};; *) echo {capability};; esac\n')
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}{os.pathsep}{os.environ['PATH']}")


@pytest.mark.parametrize(
    ("driver", "capability", "build"),
    [
        ("580.65.06", "12.0", "cu130"),
        ("581.15", "6.1", "cu126"),
        ("572.16", "8.9", "cu128"),
        ("535.104.05", "8.6", "cu126"),
        ("470.82", "Field is not valid", "cu118"),
        ("391.35", "Field is not valid", "cpu"),
        ("NVIDIA-SMI has failed", "NVIDIA-SMI has failed", "cpu"),
    ],
)
def test_the_build_of_torch_suits_the_driver_and_the_card(tmp_path, monkeypatch, driver, capability, build):
    pretend_gpu(tmp_path, monkeypatch, driver, capability)
    assert TorchBuilds.forThisComputer().url.endswith(f"/{build}")


@pytest.mark.parametrize(("served", "installed"), [(True, "2.9+cpu"), (False, "2.9")])
def test_windows_gets_the_small_build_for_a_cpu_and_never_2_13(app, site, tmp_path, monkeypatch, served, installed):
    """The test's "torch" is an empty wheel of another name, since the real one is installed."""
    pretend_gpu(tmp_path, monkeypatch, "", "")
    write_wheel(tmp_path / "usual" / "flame", "flame", "2.9")
    write_wheel(tmp_path / "server" / ("cpu" if served else "other") / "flame", "flame", "2.9+cpu")
    monkeypatch.setattr(Requirements, "sys", SimpleNamespace(platform="win32", path=sys.path))
    for folder in tmp_path.glob("**/flame"):
        write_wheel(folder, "flame", "2.13.0" if "usual" in folder.parts else "2.13.0+cpu")
        (folder / "index.html").write_text("".join(f'<a href="{path.name}"></a>' for path in folder.glob("*.whl")))
    monkeypatch.delenv("PIP_NO_INDEX")
    monkeypatch.delenv("PIP_EXTRA_INDEX_URL", raising=False)
    monkeypatch.setenv("PIP_INDEX_URL", (tmp_path / "usual").as_uri())
    monkeypatch.setattr(TorchBuilds, "SERVER", (tmp_path / "server").as_uri())
    monkeypatch.setattr(Installer, "TORCH", "flame>=2.2")
    app.dialogs.agree = True
    assert "absent.nii" in click_needing(app, monkeypatch, "flame>=2.2")
    assert Requirements.installedVersions([str(site)])["flame"] == Version(installed)
    assert "CPU build" in app.dialogs.questions[0] and ("3 GB" in app.dialogs.questions[-1]) != served


@pytest.mark.parametrize(
    ("platform", "torch", "private"),
    [("darwin", None, True), ("linux", None, False), ("linux", "2.2.2", True), ("win32", "2.13.0", False)],
)
def test_torch_2_2_gets_numpy_1_for_the_worker_alone(monkeypatch, platform, torch, private):
    versions = {"torch": torch and Version(torch), "numpy": Version("2.3.4")}
    monkeypatch.setattr(Requirements, "_workersVersion", versions.get)
    monkeypatch.setattr(Requirements.platform, "machine", lambda: "x86_64")
    monkeypatch.setattr(sys, "platform", platform)
    assert Requirements.planFor([TORCH, "numpy>=1.26"]).private == (("numpy>=1.26.4,<2",) if private else ())
