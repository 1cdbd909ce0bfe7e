"""The report as a reader meets it, in Chromium. pytest runs this file only when it is named."""

import re
from base64 import b64decode

import numpy as np
import pytest

from PhaseFlowCore.notices import Notice
from PhaseFlowCore.results.film import Film
from PhaseFlowCore.results.report.page import write_report
from PhaseFlowCore.results.style import LV_COLOUR
from PhaseFlowCore.vocabulary import LV
from Testing.results.browser import chromium
from Testing.results.known_results import gap, known_result

MARK = (255, 214, 110)


@pytest.fixture(scope="module")
def result():
    """Its table has all four columns, and indexed values."""
    notices = [Notice("images_blank", "An image is blank.", (3,), (1,))]
    cells = [(np.s_[3, 1:4], gap("complete", "blank"))]
    return known_result("complete", cells, notices=notices, height=180, weight=80, label="A long label. " * 14)


@pytest.fixture(scope="module")
def page(result, tmp_path_factory):
    folder = tmp_path_factory.mktemp("browser")
    write_report(folder / "report.html", Film(result), result.fingerprint)
    with chromium(folder / "profile") as page:
        page.resize(1280)
        page.open(folder / "report.html")
        page.wait_for("document.body.classList.contains('live')")
        yield page
        assert not page.errors


def remark(page):
    return page.value("document.querySelector('.remark').textContent")


def painted(page, colour):
    """Return the (n, 2) rows and columns of the large picture that have this colour, as fractions of its side."""
    found = page.value(f"""(() => {{
        const pixels = new Uint32Array(stage.getContext("2d").getImageData(0, 0, stage.width, stage.width).data.buffer);
        const wanted = {int.from_bytes(bytes([*colour, 255]), "little")};
        return [stage.width, [...pixels.keys()].filter((at) => pixels[at] === wanted)];
    }})()""")
    return (np.array(np.divmod(found[1], found[0])).T + 0.5) / found[0]


def test_a_call_for_review_leads_to_its_image_and_the_keys_lead_on(page, result):
    page.value("document.querySelector('.link').click()")
    assert remark(page).startswith("Slice 3, frame 1: filled. Its own image is not used: blank.")
    assert len(painted(page, MARK))
    page.press("ArrowUp", "s")
    assert remark(page).startswith(f"Slice 2, frame {result.summary['es_frame']} (ES): acquired.")
    assert not len(painted(page, MARK))
    page.press("d", "ArrowLeft")
    assert remark(page).startswith("Slice 2, frame 4:")
    page.press(" ")
    page.wait_for("document.querySelector('.remark').textContent.includes('frame 1')")
    page.press(" ", "z")
    enlarged = page.value("stage.clientWidth")
    page.press("Escape")
    assert enlarged > 1.5 * page.value("stage.clientWidth")


def test_the_contour_lies_on_the_labels_edge_and_can_be_hidden(page, result):
    page.value("document.querySelector('[aria-label=\"Slice 1\"]').click()")
    page.press("s")
    views, contour = Film(result).views, painted(page, LV_COLOUR)
    cavity = np.argwhere(views.labels(1, [result.summary["es_frame"]], views.shape)[0] == LV)
    edges = np.array([contour.min(0), contour.max(0)]) * views.shape
    np.testing.assert_allclose(edges, [cavity.min(0), cavity.max(0) + 1], atol=0.5)
    page.press("c")
    assert not len(painted(page, LV_COLOUR))
    page.press("c")


@pytest.mark.parametrize("width", [375, 761, 900, 1024, 1101, 1440])
def test_nothing_runs_out_of_its_place(page, width):
    page.resize(width)
    overflowing = "[...document.querySelectorAll('html, section')].filter(one => one.scrollWidth > one.clientWidth + 1)"
    assert page.value(f"{overflowing}.map(one => one.className)") == []


@pytest.mark.parametrize("inches", [(8.5, 11), (8.27, 11.69)])
def test_it_prints_on_two_sheets(page, inches):
    pdf = b64decode(page.send("Page.printToPDF", paperWidth=inches[0], paperHeight=inches[1])["data"])
    assert len(re.findall(rb"/Type /Page\b", pdf)) == 2
