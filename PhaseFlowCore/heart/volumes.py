"""Sizes counted on labels. No torch."""

import numpy as np


def ejection_fraction(at_ed: float | np.number, at_es: float | np.number) -> float:
    """In percent, of two sizes in any one unit. A chamber that is not there ejects nothing."""
    return float(100 * (1 - at_es / at_ed)) if at_ed else 0.0


def curve_ejection_fraction(sizes: np.ndarray) -> float:
    """In percent, of (t,) sizes from ED on."""
    return ejection_fraction(sizes[0], sizes.min())
