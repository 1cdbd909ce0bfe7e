"""Paint tissues on a stack of slices. A shape is a signed distance in millimetres, negative inside."""

import numpy as np

# Balanced SSFP signal. Fat is out of phase with water, so a voxel that holds both goes dark: the India-ink line.
BLOOD, FAT, MUSCLE, LUNG = 1.0, -0.95, 0.27, 0.07

_LATTICE = 96
Field = np.ndarray | float


class Canvas:
    """x runs from the breastbone to the back, y from head to feet, depth from the base of the heart to its apex.

    All are millimetres that broadcast to (x, y, z). The LV's long axis is x = y = 0.
    """

    def __init__(self, x: np.ndarray, y: np.ndarray, depth: np.ndarray, pixel_mm: float, seed: int) -> None:
        self.x = x.astype(np.float32)[:, None, None]
        self.y = y.astype(np.float32)[None, :, None]
        self.depth = depth.astype(np.float32)[None, None, :]
        self.pixel_mm = pixel_mm
        self.signal = np.zeros((len(x), len(y), len(depth)), np.float32)
        self._random = np.random.default_rng(seed)

    def paint(self, shape: np.ndarray, signal: Field, blur_mm: Field = 0.0) -> None:
        """`blur_mm` widens the edge, as where a wall crosses a thick slice at a slant."""
        share = np.clip(0.5 - shape / (1.2 * self.pixel_mm + blur_mm), 0, 1)
        self.signal += share * (signal - self.signal)

    def ellipse(self, x: Field, y: Field, half_width: Field, half_height: Field, degrees: float = 0.0) -> np.ndarray:
        cos, sin = float(np.cos(np.radians(degrees))), float(np.sin(np.radians(degrees)))
        along = ((self.x - x) * cos + (self.y - y) * sin) / half_width
        across = ((self.y - y) * cos - (self.x - x) * sin) / half_height
        radius = np.sqrt(along**2 + across**2) + 1e-6
        slope = np.sqrt((along / half_width) ** 2 + (across / half_height) ** 2) + 1e-6
        return (radius - 1) * radius / slope - 1e3 * (radius < 1e-3)

    def texture(self, grain_mm: float, depth_grain_mm: float = 5.0, height_grain_mm: float | None = None) -> np.ndarray:
        """Smooth noise of unit variance, fixed to the body and not to the voxel grid."""
        field = self._random.standard_normal((_LATTICE, _LATTICE, 24), dtype=np.float32)
        grains = (grain_mm, height_grain_mm or grain_mm, depth_grain_mm)
        for position, grain in zip((self.x, self.y, self.depth), grains, strict=True):
            period = len(field)
            offset = (position.reshape(-1, 1) / grain - np.arange(period) + period / 2) % period - period / 2
            weights = np.exp(-np.minimum(offset**2, 30), dtype=np.float32)
            field = np.tensordot(field, weights / np.linalg.norm(weights, axis=1, keepdims=True), axes=(0, 1))
        return field


def intersection(first: np.ndarray, second: np.ndarray, rounding_mm: float) -> np.ndarray:
    overlap = np.maximum(rounding_mm - np.abs(first - second), 0)
    return np.maximum(first, second) + overlap**2 / (4 * rounding_mm)


def union(first: np.ndarray, second: np.ndarray, rounding_mm: float) -> np.ndarray:
    return -intersection(-first, -second, rounding_mm)
