"""What counts as a usable image. Readers ask before they touch any voxels."""

from collections.abc import Iterable, Sequence
from math import prod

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


def check_size(shape: Sequence[int]) -> None:
    """Refuse an image of `shape`, (x, y, z) or (x, y, z, t), that is empty or past a limit."""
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
    return " x ".join(f"{round(float(size), 3):.10g}" for size in sizes)


def heart_rate_of_cycle(cycle_s: float) -> float | None:
    """Beats a minute, or None where no heart beats at that rate: headers often hold placeholders."""
    rate = round(60 / cycle_s, 2) if cycle_s > 0 else 0
    return rate if HEART_RATE_RANGE[0] <= rate <= HEART_RATE_RANGE[1] else None


def plausible_interval_s(seconds: float) -> float | None:
    """The time between two frames, or None where it is too short for an image or too long for a beat."""
    return float(f"{seconds:.7g}") if 0.005 <= seconds <= 30 / HEART_RATE_RANGE[0] else None
