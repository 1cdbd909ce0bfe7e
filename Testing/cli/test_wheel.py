import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from PhaseFlowCore.imaging.nifti import write_nifti
from PhaseFlowCore.imaging.phantom import make_phantom
from PhaseFlowCore.vocabulary import LV

ROOT = Path(__file__).resolve().parents[2]


def requirements(lines):
    return [Requirement(line) for line in lines if line and not line.startswith("#")]


DEPENDENCIES = requirements(tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])


@pytest.mark.parametrize(
    ("system", "machine", "allowed"),
    [("darwin", "x86_64", False), ("darwin", "arm64", True), ("linux", "x86_64", True)],
)
def test_only_intel_macs_whose_last_torch_needs_it_are_held_to_numpy_1(system, machine, allowed):
    platform = {"sys_platform": system, "platform_machine": machine}
    ranges = [
        one.specifier
        for one in DEPENDENCIES
        if one.name == "numpy" and (not one.marker or one.marker.evaluate(platform))
    ]
    assert all("1.26.4" in each for each in ranges) and all("2.0.0" in each for each in ranges) == allowed


def test_the_oldest_versions_that_are_run_are_the_lower_bounds():
    pinned = requirements((ROOT / "requirements-oldest.txt").read_text().splitlines())
    oldest = {one.name: Version(str(one.specifier).removeprefix("==")) for one in pinned}
    for one in DEPENDENCIES:
        if not one.marker:
            version, bound = oldest[one.name.lower()], Version(str(one.specifier).removeprefix(">="))
            assert version.release[: len(bound.release)] == bound.release, one.name


def files_of(package):
    return {path.relative_to(package) for path in package.rglob("*.*") if path.suffix != ".pyc"}


def test_a_built_wheel_holds_the_whole_package_and_synthesizes_outside_the_checkout(tmp_path):
    source, installed = tmp_path / "source", tmp_path / "installed"
    shutil.copytree(ROOT / "PhaseFlowCore", source / "PhaseFlowCore", ignore=shutil.ignore_patterns("__pycache__"))
    for path in (ROOT / "pyproject.toml", ROOT / "LICENSE", *ROOT.glob("*.md")):
        shutil.copy(path, source)
    pip, offline = [sys.executable, "-m", "pip", "--quiet"], ["--no-deps", "--no-index"]
    subprocess.run([*pip, "wheel", *offline, "--no-build-isolation", "--wheel-dir", tmp_path, source], check=True)
    subprocess.run([*pip, "install", *offline, "--target", installed, *tmp_path.glob("*.whl")], check=True)
    assert files_of(installed / "PhaseFlowCore") == files_of(source / "PhaseFlowCore")

    phantom = make_phantom()
    write_nifti(tmp_path / "ed.nii.gz", phantom.stack.voxels, phantom.stack.affine, synthetic=False)
    # -S leaves out the hook by which an editable install leads back to the checkout.
    command = [sys.executable, "-S", installed / "bin" / "phaseflow", "synthesize", "ed.nii.gz", "-o", "out"]
    command += ["--frames", "6"]
    paths = os.pathsep.join([str(installed), sysconfig.get_path("purelib")])
    subprocess.run(command, cwd=tmp_path, env={**os.environ, "PYTHONPATH": paths}, check=True)

    summary = json.loads((tmp_path / "out" / "summary.json").read_text())
    found, true = np.asarray(nib.load(tmp_path / "out" / "labels.nii.gz").dataobj[..., 0]) == LV, phantom.labels == LV
    assert 2 * (found & true).sum() / (found.sum() + true.sum()) > 0.9
    assert 40 < summary["ef_percent"] < 75 and summary["warnings"] == []
