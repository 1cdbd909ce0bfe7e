"""The report and the cohort's page as a reader meets them, in Chromium and in Firefox."""

import subprocess

import numpy as np
import pytest

from PhaseFlowCore.cohorts.index_page import write_index
from PhaseFlowCore.notices import Notice
from PhaseFlowCore.results.film import Film
from PhaseFlowCore.results.preview import write_thumbnail
from PhaseFlowCore.results.report.page import write_report
from PhaseFlowCore.results.saving import REPORT, THUMBNAIL
from PhaseFlowCore.results.style import LV_COLOUR
from PhaseFlowCore.vocabulary import LV
from Testing.results.browser import chromium, firefox
from Testing.results.known_results import gap, known_result, small_beat

MARK = (255, 214, 110)
# Phones, tablets and desktops, with the first width past each of the style sheet's breakpoints.
WIDTHS = (320, 375, 761, 820, 1024, 1101, 1440)
PAPERS_MM = {"Letter": (215.9, 279.4), "A4": (210, 297)}
LABEL, CASES = "A long label. " * 14, 1000
FOLDERS = {"complete": "a #1 & 50% é", "synthesize": "x" * 120, "measure": "c"}
# It names each part that overflows or overlaps another, and each text that leaves the window or is covered.
FAULTS = """(() => {
  const all = (selector) => [...document.querySelectorAll(selector)].filter((one) => one.checkVisibility());
  const name = (one) => `${one.tagName} ${one.getAttribute("class") ?? one.innerHTML.trim().slice(0, 20)}`;
  const box = (one) => one.getBoundingClientRect();
  const overlap = (a, b) => Math.min(a.right - b.left, b.right - a.left, a.bottom - b.top, b.bottom - a.top) > 1;
  const parts = all("header, footer, section"), width = document.documentElement.clientWidth;
  const isCovered = (one) => {
    scrollBy(0, box(one).top - innerHeight / 2);
    return !one.contains(document.elementFromPoint(box(one).right - 3, box(one).top + box(one).height / 2));
  };
  return [
    ...all("html, header, section, article, dl > div").filter((one) => one.scrollWidth > one.clientWidth + 1)
      .map((one) => `overflows: ${name(one)}`),
    ...parts.flatMap((a, at) => parts.slice(0, at).filter((b) => overlap(box(a), box(b)))
      .map((b) => `${name(a)} over ${name(b)}`)),
    ...all("text, button, td, img").filter((one) => box(one).left < -1 || box(one).right > width + 1)
      .map((one) => `outside: ${name(one)}`),
    ...all("tbody td, .player button").filter(isCovered).map((one) => `covered: ${name(one)}`),
  ];
})()"""


@pytest.fixture(scope="module")
def results():
    """The completed cine's table has all four columns, and the synthesis has many slices."""
    notices = [Notice("images_blank", "An image is blank.", (3,), (1,))]
    cells, body = [(np.s_[3, 1:4], gap("complete", "blank"))], {"height": 180, "weight": 80}
    tall = small_beat(3, (48, 40, 18), (3.0, 3.5, 5.0))
    return {
        "complete": known_result("complete", cells, notices=notices, label=LABEL, **body),
        "synthesize": known_result("synthesize", beat=tall, weaken="LAD:0.7", label="W" * 200),
        "measure": known_result("measure", notices=notices, heart_rate=70, **body),
    }


@pytest.fixture(scope="module")
def cohort(results, tmp_path_factory):
    """Each job's report, and a page of 1,000 cases that repeats them. The last case alone needs review."""
    cohort = tmp_path_factory.mktemp("cohort")
    for job, result in results.items():
        (folder := cohort / FOLDERS[job]).mkdir()
        write_report(folder / REPORT, film := Film(result), result.fingerprint)
        write_thumbnail(folder / THUMBNAIL, film)
    jobs = {str(index): ("measure", "synthesize")[index % 2] for index in range(CASES - 2)} | {"last": "complete"}
    rows = [
        {**results[job].summary, "case": case, "status": "done", "label": results[job].label, "fingerprint": "0" * 8}
        for case, job in jobs.items()
    ]
    rows[-1] |= {"needs_review": "true", "review_reasons": "An image is blank. " * 9, "label": "<b>bold</b>"}
    rows.insert(0, {"case": "unread", "status": "failed", "error": "It is no image."})
    write_index(cohort / "cohort.csv", rows, {case: cohort / FOLDERS[job] for case, job in jobs.items()})
    write_index(
        cohort / "cohort-short.csv", rows[:15] + rows[-1:], {case: cohort / FOLDERS[jobs[case]] for case in jobs}
    )
    return cohort


@pytest.fixture(scope="module", params=[chromium, firefox], ids=lambda start: start.__name__)
def browser(request, tmp_path_factory):
    with request.param(tmp_path_factory.mktemp("profile")) as page:
        yield page


@pytest.fixture
def page(browser):
    browser.errors.clear()
    browser.resize(1280)
    yield browser
    assert not browser.errors


def open_report(page, cohort, job="complete"):
    page.open((cohort / FOLDERS[job] / REPORT).as_uri())
    page.wait_for("document.body.classList.contains('live')")
    page.press("d")


def faults_by_width(page):
    faults = []
    for width in WIDTHS:
        page.resize(width)
        faults += [f"{width} px, {fault}" for fault in page.value(FAULTS)]
    return "\n".join(dict.fromkeys(faults))


def printed(page, paper):
    """Return the text of each sheet."""
    pdf = page.pdf(*PAPERS_MM[paper])
    text = subprocess.run(["pdftotext", "-layout", "-", "-"], input=pdf, capture_output=True, check=True).stdout
    return [" ".join(sheet.split()) for sheet in text.decode().split("\f")[:-1]]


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


def test_a_call_for_review_leads_to_its_image_and_the_keys_lead_on(page, cohort, results):
    open_report(page, cohort)
    result = results["complete"]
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


def test_the_contour_lies_on_the_labels_edge_and_can_be_hidden(page, cohort, results):
    open_report(page, cohort)
    result = results["complete"]
    page.value("document.querySelector('[aria-label=\"Slice 1\"]').click()")
    page.press("s")
    film, contour = Film(result), painted(page, LV_COLOUR)
    cavity = np.argwhere(film.labels(1, [result.summary["es_frame"]], film.shape)[0] == LV)
    edges = np.array([contour.min(0), contour.max(0)]) * film.shape
    np.testing.assert_allclose(edges, [cavity.min(0), cavity.max(0) + 1], atol=0.5)
    page.press("c")
    assert not len(painted(page, LV_COLOUR))


@pytest.mark.parametrize("job", FOLDERS)
def test_nothing_in_a_report_runs_out_of_its_place_at_any_width(page, cohort, job):
    open_report(page, cohort, job)
    assert not faults_by_width(page)


def test_a_table_that_runs_under_the_chart_is_noticed(page, cohort):
    open_report(page, cohort)
    page.value("Object.assign(document.querySelector('.curves').style, {position: 'relative', left: '-10rem'})")
    assert {"SECTION curves over SECTION function", "covered: TD predicted"} <= set(page.value(FAULTS))


@pytest.mark.parametrize("window", [(375, 667), (667, 375), (1366, 730)], ids=str)
def test_the_enlarged_picture_and_the_button_that_closes_it_are_in_view(page, cohort, window):
    open_report(page, cohort, "synthesize")
    page.resize(*window)
    page.press("z")
    for part in (".stage", ".is-enlarged"):
        box = page.value(f"document.querySelector('{part}').getBoundingClientRect()")
        assert 0 <= box["left"] < box["right"] <= window[0] and 0 <= box["top"] < box["bottom"] <= window[1]


@pytest.mark.parametrize(("job", "paper"), [("complete", "A4"), *((job, "Letter") for job in FOLDERS)])
def test_a_report_prints_its_summary_on_one_sheet_and_every_slice_on_a_second(page, cohort, results, job, paper):
    open_report(page, cohort, job)
    page.press("z")  # the viewer's state must not reach the paper
    sheets, result = printed(page, paper), results[job]
    assert len(sheets) == 2 and all(f"Result ID {result.fingerprint[:8]}" in sheet for sheet in sheets)
    values = (f"{result.summary[key]:.1f}" for key in ("ef_percent", "rv_ef_percent"))
    assert all(words in sheets[0] for words in (*values, "Not for diagnosis")) and "Enlarge" not in sheets[0]
    assert all(f"ES: slice {index}" in sheets[1] for index in range(result.record.shape[0]))


def test_the_cohorts_page_leads_from_the_case_that_needs_review_to_its_report(page, cohort):
    page.open((cohort / "index.html").as_uri())
    assert page.value("document.querySelectorAll('article').length") == CASES
    assert page.value("document.querySelector('h3').textContent") == f"{FOLDERS['complete']} <b>bold</b>"
    for picture in ("document.images[0]", "[...document.images].at(-1)"):
        page.value(f"{picture}.scrollIntoView()")
        page.wait_for(f"{picture}.complete")
        assert page.value(f"{picture}.naturalWidth") > 0
    page.open(page.value("document.querySelector('h3 a').href"))
    assert page.value("document.querySelector('.label').textContent") == LABEL.strip()


def test_the_cohorts_page_fits_every_width_and_prints_each_case_whole(page, cohort):
    page.open((cohort / "index-short.html").as_uri())
    assert not faults_by_width(page)
    sheets = printed(page, "A4")
    cases = [sheet.count("result ID") for sheet in sheets]
    assert sum(cases) == 15 and cases == [sheet.count("GCS") for sheet in sheets] and len(sheets) <= 3
