"""The preview as a GIF and as an MP4. Both play at the heart's own rate."""

import io
from collections.abc import Iterator
from fractions import Fraction
from math import ceil
from pathlib import Path

import numpy as np
from PIL import Image

from PhaseFlowCore.results.origins import origin_of
from PhaseFlowCore.results.preview.film import Film
from PhaseFlowCore.results.preview.page import CHART_TOP, PAGE_SIZE, pages
from PhaseFlowCore.results.preview.palette import TRANSPARENT, picture_of

# Few players loop by themselves.
_MP4_SECONDS = 4
_LEAVE_IN_PLACE = 1


def write_gif(path: Path, film: Film) -> None:
    pictures = _gif_pictures(film)
    # A GIF counts in hundredths of a second; rounding the starts keeps the length of the cycle.
    durations_ms = 10 * np.diff(np.floor(np.linspace(0, 100 * film.cycle_s, len(film.frames) + 1) + 0.501)).astype(int)
    next(pictures).save(
        path,
        save_all=True,
        append_images=pictures,
        duration=durations_ms.tolist(),
        loop=0,
        optimize=False,
        disposal=_LEAVE_IN_PLACE,
        transparency=TRANSPARENT,
        comment=origin_of(film.result).mark,
    )


def _gif_pictures(film: Film) -> Iterator[Image.Image]:
    """Below the slices, each holds only what has changed."""
    before = None
    for page in pages(film):
        lower = page[CHART_TOP:].copy()
        if before is not None:
            np.putmask(page[CHART_TOP:], lower == before, TRANSPARENT)
        before = lower
        yield picture_of(page)


def write_mp4(path: Path, film: Film) -> None:
    import av

    pictures = [picture_of(page).convert("RGB") for page in pages(film)]
    # In memory, since PyAV prints a traceback for a failed write, and raises an error that hides its cause.
    with av.open(content := io.BytesIO(), "w", format="mp4") as movie:
        movie.metadata["title"] = origin_of(film.result).mark
        rate = Fraction(len(pictures) / film.cycle_s).limit_denominator(1000)
        stream = movie.add_stream("libx264", rate=rate, options={"crf": "17", "preset": "veryfast"})
        stream.width, stream.height = PAGE_SIZE
        stream.pix_fmt = "yuv420p"
        for picture in pictures * ceil(_MP4_SECONDS / film.cycle_s):
            movie.mux(stream.encode(av.VideoFrame.from_image(picture)))
        movie.mux(stream.encode())
    path.write_bytes(content.getvalue())
