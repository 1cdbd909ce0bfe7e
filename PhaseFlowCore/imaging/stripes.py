"""Whether an image carries the stripes of myocardial tagging."""

import numpy as np

_TAG_SPACINGS_MM = (3, 16)
_FEWEST_PIXELS = 64
_STRIPE_DEPTH = 0.12


def is_striped(image: np.ndarray, spacing: np.ndarray) -> bool:
    """Tags multiply the whole image by a wave, which copies the peak at the spectrum's centre to their frequency."""
    if min(image.shape) < _FEWEST_PIXELS:
        return False
    image = np.nan_to_num(image.astype(float), posinf=0, neginf=0)
    image = image.clip(*np.percentile(image[::3, ::3], (0.5, 99.5)))  # one wild pixel has every frequency
    spectrum = np.abs(np.fft.rfft2(image - image.min()))
    frequency = np.hypot(
        np.fft.fftfreq(image.shape[0], spacing[0])[:, None], np.fft.rfftfreq(image.shape[1], spacing[1])
    )
    band = spectrum[(frequency > 1 / _TAG_SPACINGS_MM[1]) & (frequency < 1 / _TAG_SPACINGS_MM[0])]
    return bool(band.max(initial=0) > _STRIPE_DEPTH * spectrum[0, 0])
