import json
import re
from base64 import b64encode
from dataclasses import replace
from hashlib import sha256
from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder

import numpy as np
import pytest

from PhaseFlowCore.options import Options
from PhaseFlowCore.results.report.image_map import image_states
from Testing.cli.stand_in import known_cine, known_result, small_beat
from Testing.released.samples import unpack_samples


class Parser(HTMLParser):
    def __init__(self):
        super().__init__()
        self.tree = TreeBuilder()

    def handle_starttag(self, tag, attributes):
        self.tree.start(tag, dict(attributes))
        if tag in ("img", "input", "meta"):
            self.tree.end(tag)

    def handle_endtag(self, tag):
        self.tree.end(tag)

    def handle_data(self, data):
        self.tree.data(data)


@pytest.fixture
def report(tmp_path):
    def report(result):
        result.save(tmp_path / "out", overwrite=True)
        (parser := Parser()).feed((tmp_path / "out" / "report.html").read_text("utf-8").split("\n", 1)[1].strip())
        return parser.tree.close()

    return report


def text(element):
    return "".join(element.itertext()).strip()


def texts(page, path):
    return [text(element) for element in page.iterfind(f".//{path}")]


def figures(page):
    """{row: {(ventricle, source): text}}"""
    sides, sources = page.iterfind(".//thead/tr")
    sides = [text(side)[0] for side in sides[1:] for _ in range(int(side.get("colspan")))]
    columns = [(side, text(source)[2:]) for side, source in zip(sides, sources[1:], strict=True)]
    rows = page.iterfind(".//tbody/tr")
    return {
        row[0].text: {key: text(cell) for key, cell in zip(columns, row[1:], strict=True) if text(cell)} for row in rows
    }


def test_users_text_stays_text_and_nothing_is_loaded(report):
    hostile = '</li><script src="https://example.org/a.js"></script> "心" & \udcff'
    page = report(known_result(warnings=[hostile], model={"name": hostile, "fingerprint": "0"}))
    assert texts(page, "li")[0][:-1] == hostile[:-1] and hostile[:-1] in texts(page, "footer")[0]
    assert all(element.get("src", "data:").startswith("data:") and not element.get("href") for element in page.iter())
    assert not re.search(r"url\(|@import", page.find(".//style").text)
    [script], policy = page.iter("script"), page.find(".//meta[@http-equiv]").get("content")
    assert (
        policy.startswith("default-src 'none'") and b64encode(sha256(script.text.encode()).digest()).decode() in policy
    )


def test_measured_and_predicted_figures_never_share_a_column(report):
    summary = (result := known_result()).summary
    table = figures(page := report(result))
    assert table["ED volume"] == {
        ("L", "measured"): f"{summary['edv_ml']:.0f}",
        ("R", "measured"): f"{summary['rv_edv_ml']:.0f}",
    }
    assert table["Ejection fraction"] == {
        ("L", "predicted"): f"{summary['ef_percent']:.1f}",
        ("R", "predicted"): f"{summary['rv_ef_percent']:.1f}",
    }
    assert texts(page, "figcaption/span") == ["● measured", *["○ predicted"] * 3]
    assert texts(page, "div[@class='stills']/figure/span") == ["ACQUIRED", "PREDICTED"] * 3


def test_a_figure_that_rests_on_filled_images_says_so_and_the_map_shows_them(report):
    discarded = [{"slice": 1, "frames": [2, 3], "reason": "out_of_step"}]
    result = known_cine("complete", [(1, 2), (1, 3), (4, 1)], discarded=discarded, edv_ml_m2=80.2, body_surface_m2=2.0)
    result.summary["sources"]["edv_ml_m2"] = "measured"
    table = figures(page := report(result))
    assert table["ES volume"]["L", "predicted"].startswith("◐") and table["ED volume"]["L", "measured"].endswith("(80)")
    assert texts(page, "section[@class='map']//span") == ["22 acquired", "1 filled", "2 discarded, then filled"]
    assert texts(page, "section[@class='map']//li") == ["a out of step with the other slices: 2 images, slice 1"]


def test_discarded_frames_count_as_in_the_input_when_frames_were_added():
    result = known_cine(
        "complete", [(1, 2), (slice(None), 1)], discarded=[{"slice": 1, "frames": [1], "reason": "blank"}]
    )
    cells, reasons = image_states(replace(result, source_frames=(0, None, 1, 2, 3)))
    assert np.argwhere(cells >= 0).tolist() == [[1, 2]] and reasons == ["blank"]


def test_measure_marks_segments_where_the_bulls_eye_has_them(report):
    result = known_cine("measure")
    result.expected[1, [1, 15]] = -1
    page = report(result)
    marks = [(float(mark.get("x")), float(mark.get("y"))) for mark in page.iterfind(".//text[@class='value marked']")]
    (basal_x, basal_y), (apical_x, apical_y) = np.subtract(marks, (104, 105.5))
    assert basal_x < -50 and basal_y < -30 and 20 < apical_x < 30 and abs(apical_y) < 1  # anteroseptal, then lateral
    body = text(page.find("body/main"))
    assert (
        "Outside the range: 2, 16. A research aid, never a diagnosis." in body
        and "by the patient's orientation" in body
    )
    assert not re.search("synthetic|predicted", body, re.IGNORECASE)


def test_times_are_given_only_where_they_are_known(report):
    pair = known_cine("measure", beat=small_beat(2))
    for result, units in (
        (known_cine("measure", options=Options(heart_rate=70)), ["ms"]),
        (known_cine("measure"), ["% of cycle"]),
        (replace(pair, curves=replace(pair.curves, is_timed=False)), []),
    ):
        assert texts(report(result), "figcaption/small")[3:] == units


def test_many_warnings_shrink_the_printed_page(report):
    styles = [
        report(known_result(warnings=["Mind the base. " * 12] * count)).find(".//main").get("style")
        for count in (0, 12)
    ]
    assert [float(style.rpartition("--fit:")[2]) for style in styles] == [1, pytest.approx(0.8, abs=0.05)]


def test_a_result_with_the_first_releases_summary_and_no_wall_is_saved(report, tmp_path):
    summary = json.loads((unpack_samples(tmp_path) / "result" / "summary.json").read_text())
    page = report(replace(known_result(), summary=summary, wall=None, acquired=None, source_frames=None))
    assert figures(page)["ED volume"] == {("L", "measured"): f"{summary['edv_ml']:.0f}"}
    assert not (tmp_path / "out" / "segments.csv").exists() and page.find(".//section[@class='wall']") is None
