"""How much more memory this process may take."""

import ctypes
import os
import re
import sys
from contextlib import suppress
from pathlib import Path

from PhaseFlowCore.errors import InputError

# Less than this is never refused, so that a system's misreport cannot stop everyday work.
_ALWAYS_TRIED = 300_000_000
_GROUP_LIMITS = (("", "memory.max"), ("memory", "memory.limit_in_bytes"))


def require_memory(needed: float, what: str, mend: str) -> None:
    """Refuse work of `needed` bytes now, where the system would end it halfway and without a word."""
    if needed > _ALWAYS_TRIED and needed > (free := free_bytes()):
        raise InputError(
            f"{what} needs about {needed / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB are free; {mend}."
        )


def free_bytes() -> float:
    """With swap. Infinite where the system does not say."""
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
    """The least that the machine, `ulimit -v`, and a container's or a cluster job's limit leave."""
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
