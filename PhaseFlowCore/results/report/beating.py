"""The slices and the curves: beating on a screen, and at ED and ES on paper."""

import io
from base64 import b64encode

import numpy as np

from PhaseFlowCore.results.origins import ACQUIRED, key_frames
from PhaseFlowCore.results.preview.chart import Chart, Inks
from PhaseFlowCore.results.preview.film import SIDE, Film, Reel
from PhaseFlowCore.results.preview.palette import picture_of
from PhaseFlowCore.results.preview.style import LV_COLOUR, MYOCARDIUM_COLOUR, RV_COLOUR
from PhaseFlowCore.results.report.markup import FAINT, GRID, PAPER, Drawing, Markup, hexadecimal, section, tag

_CHART_SIZE = (440, 236)
_INKS = Inks(PAPER, GRID, FAINT, (176, 32, 40), (52, 132, 206))


def slices_section(film: Film) -> Markup:
    result = film.result
    contours = {"LV cavity": LV_COLOUR, "Epicardium": MYOCARDIUM_COLOUR}
    contours |= {"RV cavity": RV_COLOUR} if result.curves.rv.any() else {}
    keys = (tag("span.contour", name, style=f"--ink:{hexadecimal(colour)}") for name, colour in contours.items())
    names = {frame: f" ({name})" for name, frame in key_frames(result).items()}
    player = tag(
        "div.player",
        tag("button", "Pause", type="button"),
        tag("input", type="range", min=0, max=len(film.frames) - 1, value=0, aria_label="Frame"),
        tag("output", data_names="|".join(f"Frame {frame}{names.get(frame, '')}" for frame in film.frames)),
        hidden="",
    )
    stills = (
        _still(reel, name, film.frames.index(frame))
        for reel in film.reels
        for name, frame in key_frames(result).items()
    )
    return tag(
        "section.slices",
        tag("div.beating", *map(_beating, film.reels)),
        tag("div.stills", *stills),
        tag("div.under", player, tag("p.keys", *keys)),
    )


def _beating(reel: Reel) -> Markup:
    """All frames in one tall picture, which steps past a square window together with their tags."""
    frames = (tag("div", _tag(text)) for text in reel.tags)
    strip = tag("div.reel", _picture(reel.pictures.reshape(-1, SIDE), f"{reel.caption}, beating"), *frames)
    return tag("figure.tile", strip, tag("figcaption", reel.caption))


def _still(reel: Reel, name: str, place: int) -> Markup:
    caption = f"{name}: {reel.caption.lower()}"
    return tag(
        "figure.tile", _picture(reel.pictures[place], caption), tag("figcaption", caption), _tag(reel.tags[place])
    )


def _tag(text: str) -> Markup:
    return tag("span.tag.measured" if text == ACQUIRED else "span.tag.made", text)


def _picture(indices: np.ndarray, description: str) -> Markup:
    # Without subsampling, which would grey the thin contours.
    picture_of(indices).convert("RGB").save(content := io.BytesIO(), "JPEG", quality=82, subsampling=0)
    return tag("img", src=Markup(f"data:image/jpeg;base64,{b64encode(content.getvalue()).decode()}"), alt=description)


def curves_section(film: Film) -> Markup:
    chart, drawing = Chart(film.result, _CHART_SIZE), Drawing(_CHART_SIZE)
    chart.draw(drawing, _INKS)
    (x, top), (_, bottom) = chart.cursor(0)
    sweep = (chart.cursor(1)[0][0] - x) * len(chart.shares)
    drawing.parts.append(tag("line.cursor", x1=x, x2=x, y1=top, y2=bottom, style=f"--sweep:{sweep:.1f}px"))
    heading = "Volumes" if film.result.curves.unit == "ml" else "Areas"
    return section("curves", heading, drawing.markup(f"{heading} of the ventricles over the beat"))
