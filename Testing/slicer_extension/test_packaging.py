"""The archives, the CMake build and the catalog entry."""

import json
import subprocess
import sys
from pathlib import Path

import nibabel
import numpy as np
import pytest
import slicer

ROOT = Path(__file__).resolve().parents[2]

# Slicer's macros, reduced to listing what they are given. Like the real ones, they take paths from the caller's folder.
SLICER_CONFIG = """
set(Slicer_USE_FILE ${CMAKE_CURRENT_LIST_DIR}/Empty.cmake)
set(Slicer_EXTENSION_GENERATE_CONFIG ${Slicer_USE_FILE})
set(Slicer_EXTENSION_CPACK ${Slicer_USE_FILE})
function(ctkMacroCompilePythonScript)
  cmake_parse_arguments(MY "NO_INSTALL_SUBDIR;WITH_GENERIC_TESTS" "NAME;TARGET_NAME;DESTINATION_DIR;INSTALL_DIR"
    "SCRIPTS;RESOURCES" ${ARGN})
  foreach(file ${MY_SCRIPTS} ${MY_RESOURCES})
    if(NOT EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${file})
      message(FATAL_ERROR "${file} does not exist")
    endif()
    file(APPEND ${CMAKE_BINARY_DIR}/shipped.txt "${file}\\n")
  endforeach()
endfunction()
macro(slicerMacroBuildScriptedModule)
  ctkMacroCompilePythonScript(${ARGN})
endmacro()
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """Each archive's one top folder by Slicer version, unpacked by the code that the Extensions Manager uses."""
    dist, folders = tmp_path_factory.mktemp("dist"), {}
    script = ROOT / "PhaseFlowSlicer" / "Packaging" / "BuildArchives.py"
    subprocess.run([sys.executable, "-S", script, dist], check=True, capture_output=True)
    for archive in dist.glob("*.zip"):
        target = tmp_path_factory.mktemp("Extensions ü")
        assert slicer.vtkArchive.UnZip(str(archive), str(target))
        [folders[archive.stem.rpartition("-")[2]]] = target.iterdir()
    return folders


def modules_of(installed, version):
    return installed[version] / "lib" / f"Slicer-{version}" / "qt-scripted-modules"


def files_in(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(folder).as_posix() for path in paths}


def test_the_archives_and_cmake_ship_the_same_files(installed, tmp_path):
    (tmp_path / "SlicerConfig.cmake").write_text(SLICER_CONFIG)
    (tmp_path / "Empty.cmake").touch()
    options = [f"-DSlicer_DIR={tmp_path}", "-DCMAKE_C_COMPILER_WORKS=1", "-DCMAKE_CXX_COMPILER_WORKS=1"]
    subprocess.run(["cmake", "-S", ROOT, "-B", tmp_path / "build", *options], check=True)
    shipped = set((tmp_path / "build" / "shipped.txt").read_text().splitlines())

    assert set(installed) == {"5.10", "5.12"}
    for version in installed:
        assert files_in(modules_of(installed, version)) == shipped
    assert {f"PhaseFlowCore/{name}" for name in files_in(ROOT / "PhaseFlowCore")} <= shipped
    assert any(name.endswith(".safetensors") for name in shipped)
    # Slicer tries to load every script in that folder as a module.
    assert {name for name in shipped if "/" not in name} == {"PhaseFlowSlicer.py", "LICENSE"}


def test_the_description_and_the_catalog_entry_agree_and_name_files_that_exist(installed):
    catalog = json.loads((ROOT / "Resources" / "PhaseFlow.json").read_text())
    assert {"$schema", "category", "scm_url"} <= set(catalog)
    for version, folder in installed.items():
        lines = (folder / "share" / f"Slicer-{version}" / "PhaseFlow.s4ext").read_text().splitlines()
        description = dict(line.split(" ", 1) for line in lines)
        assert description["depends"].split() == catalog["build_dependencies"] == ["PyTorch"]
        assert "research only" in description["description"]
        for key in ("iconurl", "screenshoturls"):
            assert (ROOT / "Resources" / description[key].rpartition("/Resources/")[2]).is_file()


def test_the_unpacked_archive_sets_a_real_patients_heart_beating(installed, real_data, tmp_path):
    patient, modules = real_data / "acdc" / "patient009", modules_of(installed, "5.12")
    command = ["-m", "Testing.slicer_extension.installed_run", modules, patient / "patient009_frame01.nii.gz", tmp_path]
    run = subprocess.run([sys.executable, *command], cwd=ROOT, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    report = json.loads(run.stdout.splitlines()[-1])
    summary, changes, cavities = report["summary"], report["changes"], report["cavities"]

    assert Path(report["core"]).is_relative_to(modules) and (report["problems"], report["error"]) == ([], "")
    expert = nibabel.load(patient / "patient009_frame01_gt.nii.gz")
    expert_edv = np.count_nonzero(expert.get_fdata() == 3) * np.prod(expert.header.get_zooms()) / 1000
    assert cavities[0] == pytest.approx(summary["edv_ml"], rel=1e-4)
    assert cavities[0] == pytest.approx(expert_edv, rel=0.1)
    assert min(cavities) == cavities[summary["es_frame"]] < cavities[0]
    assert len(changes) == 6 and changes[0] == 0 and changes[summary["es_frame"]] > changes[-1] > 0
