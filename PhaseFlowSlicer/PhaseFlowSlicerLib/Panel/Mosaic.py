"""A window with every slice at ED above the same slice at ES. A click goes to that image."""

import io
from base64 import b64encode
from collections.abc import Callable
from functools import partial
from html import escape
from math import ceil

from slicer.i18n import tr as _

from PhaseFlowCore.results.origins import key_frames, origin_of
from PhaseFlowSlicerLib import Application
from PhaseFlowSlicerLib.Output.ReadingBack import beatOf
from PhaseFlowSlicerLib.Output.Result import Result
from PhaseFlowSlicerLib.Panel import Widgets
from PhaseFlowSlicerLib.Panel.ImageMap import Cell

_MARGINS, _CAPTION, _GAP = (90, 110), 22, 4
"""In pixels: what the window leaves free of Slicer's, the height of the slices' numbers, and the pictures' spacing."""


class Mosaic:
    """It shows the pictures of the report's second sheet, as large as fits."""

    def __init__(self, onShown: Callable[[Cell], None]) -> None:
        self.window, self.ui = Widgets.load("Mosaic")
        self._links, self._onShown = Widgets.Links(self.ui.picturesLabel), onShown
        self._shown: tuple[Result, str] | None = None
        Application.makeDialog(self.window)

    def open(self, result: Result, title: str) -> None:
        """Draw a result, and show the window."""
        from PIL import Image  # these are slow to import, and Slicer's start waits

        from PhaseFlowCore.results.film import SIDE, Film

        beat = beatOf(result)
        film, keys, count = Film(beat), key_frames(beat), beat.record.shape[0]
        columns = max(range(1, count + 1), key=lambda columns: (min(_sideOf(count, columns), SIDE), -columns))
        side, rows = max(32, min(_sideOf(count, columns), SIDE)), []
        self._links.clear()

        def linked(picture: Image.Image, cell: Cell) -> str:
            picture.resize((side, side), Image.Resampling.LANCZOS).save(file := io.BytesIO(), "PNG", compress_level=1)
            image = f'<img src="data:image/png;base64,{b64encode(file.getvalue()).decode()}">'
            return self._links.around(f"{cell.slice}/{cell.frame}", image, partial(self._goTo, cell))

        for first in range(0, count, columns):
            pictures = {number: film.stills(number) for number in range(first, min(first + columns, count))}
            rows.append(["", *(escape(_("Slice {slice}").format(slice=number)) for number in pictures)])
            for place, (phase, frame) in enumerate(keys.items()):
                rows.append([phase, *(linked(own[place], Cell(number, frame)) for number, own in pictures.items())])
        cells = ("".join(f'<td align="center" valign="middle">{cell}</td>' for cell in row) for row in rows)
        heading = _("{mark}. ED is frame {ED}, and ES is frame {ES}. Click an image to go to it.")
        heading = escape(heading.format(mark=origin_of(beat.job, beat.record).mark, **keys))
        self._links.show([f'<b>{heading}</b><table cellspacing="2"><tr>{"</tr><tr>".join(cells)}</tr></table>'])
        self._shown, self.window.windowTitle = (result, beat.fingerprint), title
        self.window.show()

    def keepTo(self, result: Result | None) -> None:
        """Close the window unless it shows this result as it is now."""
        if self._shown and self._shown != (result, result and result.outline.fingerprint):
            self.close()

    def close(self) -> None:
        """Close the window."""
        self._shown = None
        Application.hide(self.window)

    def _goTo(self, cell: Cell) -> None:
        self.close()
        self._onShown(cell)


def _sideOf(count: int, columns: int) -> int:
    """Return the side of the largest pictures that fit, in pixels, with so many slices abreast."""
    (width, height), bands = Application.windowSize(), ceil(count / columns)
    return min((width - _MARGINS[0]) // columns, ((height - _MARGINS[1]) // bands - _CAPTION) // 2) - _GAP
