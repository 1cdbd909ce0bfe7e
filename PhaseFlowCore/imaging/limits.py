"""The limits on size, timing and memory, which readers check before they load any voxels."""

import ctypes
import os
import re
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from math import prod
from pathlib import Path

from PhaseFlowCore.errors import InputError

# A large real study is 512 x 512 x 20 slices x 50 frames: 5 million voxels a frame, 262 million in all.
MAX_AXIS_LENGTH = 2048
MAX_FRAMES = 500
MAX_FRAME_VOXELS = 100_000_000
MAX_VOXELS = 1_000_000_000
MAX_DICOM_FILES = 50_000
MAX_ZIP_BYTES = 8_000_000_000
# An enhanced DICOM file describes each image in about 5 kB.
MAX_HEADER_BYTES = 64_000_000
HEART_RATE_RANGE = (20, 300)

# Less than this is never refused, so that a system's misreport cannot stop everyday work.
_ALWAYS_TRIED = 300_000_000
_GROUP_LIMITS = (("", "memory.max"), ("memory", "memory.limit_in_bytes"))


def check_size(shape: Sequence[int]) -> None:
    """Raise InputError if an image of `shape`, (x, y, z) or (x, y, z, t), is empty or past a limit."""
    space, frames = [int(length) for length in shape[:3]], prod(int(length) for length in shape[3:])
    size = sizes_text(shape)
    if min(shape) < 1:
        raise InputError(f"The image's size, {size}, holds no voxels; export it again.")
    for value, limit, noun in (
        (max(space), MAX_AXIS_LENGTH, "voxels along an axis"),
        (frames, MAX_FRAMES, "frames"),
        (prod(space), MAX_FRAME_VOXELS, "voxels a frame"),
        (prod(space) * frames, MAX_VOXELS, "voxels in all"),
    ):
        if value > limit:
            raise InputError(f"The image's size, {size}, is past the limit of {limit:,} {noun}; crop or downsample it.")


def sizes_text(sizes: Iterable[float]) -> str:
    """Write sizes for a message, as in "256 x 256 x 10"."""
    return " x ".join(f"{round(float(size), 3):.10g}" for size in sizes)


def heart_rate_of_cycle(cycle_s: float) -> float | None:
    """Return the rate in beats a minute, or None if it is implausible, as a placeholder in a header often is."""
    rate = round(60 / cycle_s, 2) if cycle_s > 0 else 0
    return rate if HEART_RATE_RANGE[0] <= rate <= HEART_RATE_RANGE[1] else None


def plausible_interval_s(seconds: float) -> float | None:
    """Return the time between two frames, or None if it is too short for an image or too long for a beat."""
    return float(f"{seconds:.7g}") if 0.005 <= seconds <= 30 / HEART_RATE_RANGE[0] else None


def require_memory(needed: float, what: str, remedy: str) -> None:
    """Raise InputError if `needed` bytes are not free, because the system might kill the process without a message."""
    if needed > _ALWAYS_TRIED and needed > (free := free_bytes()):
        raise InputError(
            f"{what} needs about {needed / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB are free; {remedy}."
        )


def release_freed_memory() -> None:
    """Give back to the system the freed memory that Linux's allocator keeps, which can be hundreds of megabytes."""
    if sys.platform == "linux" and hasattr(library := ctypes.CDLL(None), "malloc_trim"):
        library.malloc_trim(0)


def free_bytes() -> float:
    """Return how many more bytes this process may allocate, including swap, or infinity if the system does not say."""
    with suppress(OSError, ValueError, KeyError):
        if sys.platform == "win32":
            status = (ctypes.c_uint64 * 8)(64)  # MEMORYSTATUSEX, whose fifth word is what may still be committed
            return float(status[4]) if ctypes.windll.kernel32.GlobalMemoryStatusEx(status) else float("inf")
        if sys.platform == "linux":
            return linux_free_bytes(Path("/"))
        # macOS compresses memory and adds swap as it goes.
        return 2.0 * os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return float("inf")


def linux_free_bytes(root: Path) -> float:
    """Return the fewest free bytes that the machine, `ulimit -v` and any control group leave. `root` holds /proc."""
    machine, own = (_sizes(root / "proc" / name) for name in ("meminfo", "self/status"))
    free = [machine["MemAvailable"] + machine["SwapFree"]]
    if limit := re.search(r"Max address space\s+(\d+)", (root / "proc/self/limits").read_text()):
        free.append(int(limit[1]) - own["VmSize"])
    for controller, name in _GROUP_LIMITS:
        for group in re.findall(rf"^\d+:{controller}:/(.*)$", (root / "proc/self/cgroup").read_text(), re.MULTILINE):
            for folder in (Path(group), *Path(group).parents):
                with suppress(OSError, ValueError):
                    free.append(int((root / "sys/fs/cgroup" / controller / folder / name).read_text()) - own["RssAnon"])
    return float(max(0, min(free)))


def _sizes(file: Path) -> dict[str, int]:
    return {name: 1024 * int(size) for name, size in re.findall(r"(\w+):\s+(\d+) kB", file.read_text(errors="replace"))}
