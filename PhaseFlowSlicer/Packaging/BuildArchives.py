"""Write the archives that the Extensions Manager's "Install from file" takes. Needs no Slicer and no packages."""

import argparse
import json
import re
import runpy
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
NAME = "PhaseFlow"
SLICER_VERSIONS = ("5.10", "5.12")

# A test holds these to the globs in the two CMakeLists.txt.
_PATTERNS = {
    ROOT / "PhaseFlowSlicer": ("PhaseFlowSlicer.py", "PhaseFlowSlicerLib/**/*.py"),
    ROOT: (
        "PhaseFlowCore/**/*",
        "Resources/Icons/*.png",
        "Resources/Terminology/*.json",
        "Resources/UI/*.ui",
        "LICENSE",
    ),
}


def moduleFiles() -> dict[str, Path]:
    """Each shipped file by its path inside Slicer's folder of scripted modules."""
    files = {
        path.relative_to(base).as_posix(): path
        for base, patterns in _PATTERNS.items()
        for pattern in patterns
        for path in sorted(base.glob(pattern))
        if path.is_file()
    }
    return {name: path for name, path in files.items() if "/__pycache__/" not in name and "/." not in name}


def description() -> str:
    """The .s4ext file, from the same two sources as in a CMake build."""
    cmake = (ROOT / "CMakeLists.txt").read_text(encoding="utf-8")
    catalog = json.loads((ROOT / "Resources" / f"{NAME}.json").read_text(encoding="utf-8"))
    entries = {key.lower(): value for key, value in re.findall(r'^set\(EXTENSION_(\w+) "(.*)"\)', cmake, re.MULTILINE)}
    entries |= {"scm": "git", "scmurl": catalog["scm_url"], "scmrevision": _version()}
    entries |= {"category": catalog["category"], "enabled": "1"}
    return "".join(f"{key} {value}\n" for key, value in entries.items())


def buildArchive(folder: Path, slicerVersion: str) -> Path:
    """Write the archive for one version of Slicer into `folder`, and return its path."""
    top = f"{NAME}-{_version()}-Slicer-{slicerVersion}"
    modules = f"{top}/lib/Slicer-{slicerVersion}/qt-scripted-modules"
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{top}.zip"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        archive.writestr(f"{top}/share/Slicer-{slicerVersion}/{NAME}.s4ext", description())
        for name, source in moduleFiles().items():
            archive.write(source, f"{modules}/{name}")
    return path


def _version() -> str:
    return str(runpy.run_path(str(ROOT / "PhaseFlowCore" / "version.py"))["__version__"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the archives go")
    destination = parser.parse_args().folder
    for version in SLICER_VERSIONS:
        print(buildArchive(destination, version))
