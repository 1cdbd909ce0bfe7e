"""The preview as a GIF and as an MP4: three slices above the volume curves, played at the heart's own rate."""

import io
from fractions import Fraction
from math import ceil
from pathlib import Path

import numpy as np

from PhaseFlowCore.results.drawing import Drawing
from PhaseFlowCore.results.film import GREY_STEP, SIDE, TRANSPARENT, Film, indices_of, picture_of, write_label
from PhaseFlowCore.results.headlines import headlines, remarks
from PhaseFlowCore.results.origins import key_frames, origin_of
from PhaseFlowCore.results.plots import draw_volumes, frame_places
from PhaseFlowCore.results.result import Result
from PhaseFlowCore.results.style import MARK_COLOUR, NIGHT

_GAP, _INSET, _HEADER, _CHART_SIZE, _FOOTER = 10, 6, 42, (450, 178), 24
_CHART_TOP = _HEADER + SIDE + _GAP
# Both are even, as H.264 needs.
_PAGE_SIZE = (3 * SIDE + 4 * _GAP, _CHART_TOP + _CHART_SIZE[1] + _FOOTER)
# Browsers slow a GIF down to 10 pictures a second if it asks for more than 50.
_MOST_PICTURES_A_SECOND, _MOST_PICTURES = 50, 60
# Few players loop by themselves.
_MP4_SECONDS = 4
_LEAVE_IN_PLACE = 1


def write_gif(path: Path, film: Film) -> None:
    """Write one cycle that loops."""
    sheets = pages(film)
    # Below the slices, each page holds only what has changed since the last.
    np.putmask(sheets[1:, _CHART_TOP:], sheets[1:, _CHART_TOP:] == sheets[:-1, _CHART_TOP:], TRANSPARENT)
    # A GIF counts in hundredths of a second; rounding the starts keeps the length of the cycle.
    durations_ms = 10 * np.diff((np.linspace(0, 100 * film.result.cycle_s, len(sheets) + 1) + 0.501).astype(int))
    picture_of(sheets[0]).save(
        path,
        save_all=True,
        append_images=map(picture_of, sheets[1:]),
        duration=durations_ms.tolist(),
        loop=0,
        optimize=False,
        disposal=_LEAVE_IN_PLACE,
        transparency=TRANSPARENT,
        comment=origin_of(film.result.job, film.result.record).mark,
    )


def write_mp4(path: Path, film: Film) -> None:
    """Write the cycle in H.264, repeated for a few seconds."""
    import av

    pictures = [picture_of(page).convert("RGB") for page in pages(film)]
    # In memory, since PyAV prints a traceback for a failed write, and raises an error that hides its cause.
    with av.open(content := io.BytesIO(), "w", format="mp4") as movie:
        movie.metadata["title"] = origin_of(film.result.job, film.result.record).mark
        rate = Fraction(len(pictures) / film.result.cycle_s).limit_denominator(1000)
        stream = movie.add_stream("libx264", rate=rate, options={"crf": "17", "preset": "veryfast"})
        stream.width, stream.height = _PAGE_SIZE
        stream.pix_fmt = "yuv420p"
        for picture in pictures * ceil(_MP4_SECONDS / film.result.cycle_s):
            movie.mux(stream.encode(av.VideoFrame.from_image(picture)))
        movie.mux(stream.encode())
    path.write_bytes(content.getvalue())


def write_thumbnail(path: Path, film: Film) -> None:
    """Write a middle slice at ED and at ES, side by side, as a JPEG."""
    keys = key_frames(film.result)
    pair = film.pictures(film.middle, list(keys.values()))
    for name, picture in zip(keys, pair, strict=True):
        write_label(picture, f"{name}, slice {film.middle}")
    picture_of(np.concatenate(pair, axis=1)).convert("RGB").save(path, "JPEG", quality=75, subsampling=0)


def shown_frames(result: Result) -> list[int]:
    """Return the preview's frames. They are evenly spread, but include ED, ES and the stack that was given."""
    total = result.cine.shape[3]
    count = min(total, int(result.cycle_s * _MOST_PICTURES_A_SECOND), _MOST_PICTURES)
    frames = {index * total // count for index in range(count)}
    wanted = {*key_frames(result).values(), result.summary["input_frame"] or 0}
    for frame in wanted - frames:
        frames ^= {frame, min(frames - wanted, key=lambda other: abs(other - frame))}
    return sorted(frames)


def pages(film: Film) -> np.ndarray:
    """Return (frames, rows, columns) indices into the palette."""
    result, frames = film.result, shown_frames(film.result)
    lower = Drawing((_PAGE_SIZE[0], _PAGE_SIZE[1] - _CHART_TOP), inks=NIGHT)
    axes = draw_volumes(lower, result, _CHART_SIZE)
    _draw_values(lower, result)
    sheets = np.full((len(frames), *_PAGE_SIZE[::-1]), NIGHT.paper[0] // GREY_STEP, np.uint8)
    sheets[:, :_HEADER], sheets[:, _CHART_TOP:] = indices_of(_header(result)), indices_of(lower)
    left = (_PAGE_SIZE[0] + _GAP - len(film.slices) * (SIDE + _GAP)) // 2
    for caption, index in film.slices.items():
        sheets[:, _HEADER : _HEADER + SIDE, left : left + SIDE] = film.pictures(index, frames, caption, _INSET)
        left += SIDE + _GAP
    for sheet, place in zip(sheets, frame_places(result)[frames], strict=True):
        (x, top), (_, bottom) = np.rint(axes.upright(place)).astype(int)
        sheet[_CHART_TOP + top : _CHART_TOP + bottom, x] = NIGHT.ink[0] // GREY_STEP
    return sheets


def _header(result: Result) -> Drawing:
    drawing, origin = Drawing((_PAGE_SIZE[0], _HEADER), inks=NIGHT), origin_of(result.job, result.record)
    drawing.text((_GAP, _HEADER / 2), origin.mark, 19, "lm", NIGHT.ink if origin.is_measured else MARK_COLOUR)
    size = 13 if len(origin.basis) < 60 else 11
    drawing.text((_PAGE_SIZE[0] - _GAP, _HEADER / 2), f"PhaseFlow: {origin.basis}", size, "rm")
    return drawing


def _draw_values(drawing: Drawing, result: Result) -> None:
    lines, left, middle = headlines(result.summary), _CHART_SIZE[0] + _GAP, _CHART_SIZE[1] + _FOOTER / 2
    for row, line in enumerate(lines):
        y = 4 + (row + 0.6) * _CHART_SIZE[1] // len(lines)
        colour = NIGHT.ink if line.source in ("measured", None) else MARK_COLOUR
        drawing.text((left, y), line.name, 12, "ls")
        drawing.text((left + 158, y), line.value, 16, "rs", colour)
        drawing.text((left + 168, y), line.note, 11, "ls")
    for remark in remarks(result.summary)[:1]:
        drawing.text((_GAP, middle), remark, 11, "lm")
    if result.summary["needs_review"]:
        drawing.text((_PAGE_SIZE[0] - _GAP, middle), "NEEDS REVIEW: see the report", 12, "rm", MARK_COLOUR)
