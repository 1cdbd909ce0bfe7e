"""The preview as a GIF and as an MP4. Both play at the heart's own rate."""

import io
from fractions import Fraction
from math import ceil
from pathlib import Path

import numpy as np
from PIL import Image

from PhaseFlowCore.results.preview.page import PAGE_SIZE, Page
from PhaseFlowCore.results.preview.style import BACKGROUND, COLOURS, FAINT, blend
from PhaseFlowCore.results.result import Result
from PhaseFlowCore.vocabulary import SYNTHETIC_MARK

# Browsers slow a GIF down to 10 pictures a second if it asks for more than 50.
_MOST_PICTURES_A_SECOND = 50
# Few players loop by themselves.
_MP4_SECONDS = 4


def write_gif(path: Path, result: Result) -> None:
    page, (frames, cycle_s), palette = Page(result), _playback(result), _palette()
    first, *rest = (page.picture(frame).quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    # A GIF counts in hundredths of a second; rounding the starts keeps the length of the cycle.
    durations_ms = 10 * np.diff(np.floor(np.linspace(0, 100 * cycle_s, len(frames) + 1) + 0.501)).astype(int)
    first.save(
        path,
        save_all=True,
        append_images=rest,
        duration=durations_ms.tolist(),
        loop=0,
        optimize=False,
        comment=SYNTHETIC_MARK,
    )


def write_mp4(path: Path, result: Result) -> None:
    import av

    page, (frames, cycle_s) = Page(result), _playback(result)
    pictures = [page.picture(frame) for frame in frames]
    # In memory, since PyAV prints a traceback for a failed write, and raises an error that hides its cause.
    with av.open(content := io.BytesIO(), "w", format="mp4") as movie:
        movie.metadata["title"] = SYNTHETIC_MARK
        rate = Fraction(len(frames) / cycle_s).limit_denominator(1000)
        stream = movie.add_stream("libx264", rate=rate, options={"crf": "17", "preset": "veryfast"})
        stream.width, stream.height = PAGE_SIZE
        stream.pix_fmt = "yuv420p"
        for picture in pictures * ceil(_MP4_SECONDS / cycle_s):
            movie.mux(stream.encode(av.VideoFrame.from_image(picture)))
        movie.mux(stream.encode())
    path.write_bytes(content.getvalue())


def _playback(result: Result) -> tuple[list[int], float]:
    """The frames to show, evenly spread, and the seconds that they take."""
    total, cycle_s = result.cine.shape[3], 60 / result.summary["heart_rate_bpm"]
    shown = min(total, int(cycle_s * _MOST_PICTURES_A_SECOND))
    return [index * total // shown for index in range(shown)], cycle_s


def _palette() -> Image.Image:
    """One palette for all pictures, so that nothing flickers: greys, and each colour faded into dark and light."""
    entries = [(level, level, level) for level in range(0, 256, 4)]
    for under in (BACKGROUND, (88, 88, 88), FAINT, (232, 232, 232)):
        entries += [blend(under, colour, step / 8) for colour in COLOURS for step in range(1, 9)]
    palette = Image.new("P", (1, 1))
    palette.putpalette([channel for entry in entries for channel in entry])
    return palette
