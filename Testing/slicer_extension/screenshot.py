"""Retake the manual's screenshot, of the phantom: python -m Testing.slicer_extension.screenshot"""

import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from Testing.slicer_extension.harness.application import Slicer, install_stand_ins
from Testing.slicer_extension.harness.views import chart_picture

ROOT = Path(__file__).resolve().parents[2]
PANEL_WIDTH = 470


def window_picture(app):
    """The panel beside the views, laid out as in Slicer."""
    red, green, yellow = (app.view(name).picture() for name in ("Red", "Green", "Yellow"))
    views = np.vstack([np.hstack([red, chart_picture(app.logic.result().node("chart"))]), np.hstack([green, yellow])])
    views[views.shape[0] // 2], views[:, views.shape[1] // 2] = 128, 128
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
