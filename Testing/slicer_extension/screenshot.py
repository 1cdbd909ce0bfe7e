"""Retake the manual's screenshot, of the phantom: python -m Testing.slicer_extension.screenshot"""

import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from Testing.slicer_extension.harness.application import Slicer, install_stand_ins

ROOT = Path(__file__).resolve().parents[2]
PANEL_WIDTH = 470


def window_picture(app):
    """The panel beside the views, laid out as in Slicer."""
    app.view("chart").update()
    app.settle()
    top = np.hstack([app.view(name).picture() for name in ("3D", "chart")])
    bottom = Image.fromarray(np.hstack([app.view(name).picture() for name in ("Red", "Green", "Yellow")]))
    views = np.vstack([top, bottom.resize((top.shape[1], bottom.height * top.shape[1] // bottom.width))])
    app.window.setFixedSize(PANEL_WIDTH, views.shape[0])
    app.settle()
    panel = Image.fromqimage(app.window.grab().toImage()).convert("RGB")
    return Image.fromarray(np.hstack([panel, views]))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        install_stand_ins(ROOT / "PhaseFlowSlicer")
        app = Slicer(Path(folder))
        app.click("loadPhantomButton")
        app.click("synthesizeButton")
        result = app.logic.result()
        result.browser.SetSelectedItemNumber(result.summary["es_frame"] * 2 // 3)
        window_picture(app).save(ROOT / "Resources" / "Screenshots" / "PhaseFlowSlicer.png", optimize=True)
        app.widget.cleanup()
