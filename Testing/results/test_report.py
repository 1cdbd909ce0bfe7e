import io
import json
import re
import zlib
from base64 import b64decode, b64encode
from dataclasses import replace
from hashlib import sha256
from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder

import numpy as np
import pytest
from PIL import Image

from PhaseFlowCore.notices import Notice
from PhaseFlowCore.results.film import Film
from PhaseFlowCore.results.report.page import write_report
from PhaseFlowCore.results.style import MARK_COLOUR
from PhaseFlowCore.vocabulary import LV
from Testing.results.known_results import gap, known_result, small_beat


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
        write_report(tmp_path / "report.html", Film(result), result.fingerprint)
        (parser := Parser()).feed((tmp_path / "report.html").read_text("utf-8").removeprefix("<!DOCTYPE html>").strip())
        return parser.tree.close()

    return report


def text(element):
    return " ".join("".join(element.itertext()).split())


def texts(page, path):
    return [text(element) for element in page.iterfind(f".//{path}")]


def values(page):
    """Return the table of function as {row: {(ventricle, heading): text}}."""
    sides, sources = page.iterfind(".//thead/tr")
    sides = [text(side)[0] for side in sides[1:] for _ in range(int(side.get("colspan")))]
    columns = [(side, text(source)[2:]) for side, source in zip(sides, sources[1:], strict=True)]
    rows = page.iterfind(".//tbody/tr")
    return {
        row[0].text: {key: text(cell) for key, cell in zip(columns, row[1:], strict=True) if text(cell)} for row in rows
    }


def test_users_text_stays_text_and_nothing_is_loaded(report):
    markup = '</li></title><script src="a.js"></script> "心" & {{ 6 * 7 }} \udcff'
    notices, model = [Notice("other", markup), Notice("series_chosen", markup)], {"name": markup, "fingerprint": "0"}
    page = report(known_result(notices=notices, label=markup, summary={"model": model}))
    shown = [*texts(page, "li"), *texts(page, "p[@class='label']"), *texts(page, "footer"), *texts(page, "head/title")]
    assert [markup[:-1] in each for each in shown] == [True] * 5
    assert all(element.get("src", "data:").startswith("data:") and not element.get("href") for element in page.iter())
    assert not re.search(r"url\(|@import", page.find(".//style").text)
    [script], policy = page.iter("script"), page.find(".//meta[@http-equiv]").get("content")
    assert (
        policy.startswith("default-src 'none'") and b64encode(sha256(script.text.encode()).digest()).decode() in policy
    )


def test_measured_and_predicted_values_never_share_a_column(report):
    summary = (result := known_result()).summary
    table = values(page := report(result))
    for row, key, heading, digits in (
        ("ED volume", "edv_ml", "measured", 0),
        ("Ejection fraction", "ef_percent", "predicted", 1),
    ):
        assert table[row] == {
            ("L", heading): f"{summary[key]:.{digits}f}",
            ("R", heading): f"{summary['rv_' + key]:.{digits}f}",
        }
    assert (table["GCS"], table["GRS"]) == ({("L", "predicted"): "\N{MINUS SIGN}15.0"}, {("L", "predicted"): "40.0"})
    assert texts(page, "figcaption/span") == ["● measured", *["○ predicted"] * 4]
    assert texts(page, "div[@class='stills']/figure/span") == ["ACQUIRED", "PREDICTED"] * 3
    assert {section.get("class") for section in page.iter("section")} == {
        "slices",
        "function",
        "curves",
        "wall",
        "about wide",
        "strain",
        "mosaic",
    }


def test_what_the_user_gave_and_the_conventions_are_stated(report):
    given = {"ef": 45, "papillary": "wall", "height": 180, "weight": 80}
    cells, summary = [(np.s_[:3, 0], {"labels": "user"})], {"ef_percent": 45.0, "rv_ed_frame": 4, "rv_es_frame": 3}
    body = text((page := report(known_result(cells=cells, summary=summary, **given))).find("body/main"))
    assert list(values(page)["Ejection fraction"]) == [("L", "from your EF"), ("R", "predicted")]
    for phrase in (
        *("LV EF: set by you.", "Your mask was used for 3 images.", "trabeculae count as myocardium."),
        *("The RV has its own: 4 and 3.", "2.00 m², by Mosteller's formula", "--ef 45 --papillary wall"),
    ):
        assert phrase in body


def test_early_and_atrial_filling_have_their_own_rows(report):
    rates = {"early_peak_filling_rate_ml_s": 410.0, "atrial_peak_filling_rate_ml_s": 190.0}
    (result := known_result("measure", summary=rates)).summary["sources"] |= dict.fromkeys(rates, "measured")
    table = values(report(result))
    assert [table[f"{name} filling"]["L", "measured"] for name in ("Early", "Atrial")] == ["410", "190"]


def test_calls_for_review_and_notes_are_shown_apart(report):
    page = report(known_result(notices=[Notice("series_chosen", "Used series 5."), Notice("artefact", "A dark band.")]))
    assert texts(page, "section[@class='reviews']/*") == ["Needs review", "A dark band."]
    assert texts(page, "section[@class='notes']/*") == ["Notes", "Used series 5."]


def test_the_map_shows_filled_excluded_repaired_and_suspect_images(report):
    cells = [
        (np.s_[1, 2:4], gap("complete", "named")),
        ((4, 1), gap("complete")),
        (np.s_[3, 1:], {"suspect": "out_of_step"}),
        ((2, 4), {"origin": "repaired", "suspect": "shifted"}),
    ]
    table = values(page := report(known_result("complete", cells)))
    assert list(table["ES volume"]) == [("L", "partly predicted"), ("R", "partly predicted")]
    keys = ["17 acquired", "4 suspect, but kept", "1 repaired", "2 excluded, then filled", "1 filled"]
    assert texts(page, "section[@class='map']//span") == keys
    assert texts(page, "section[@class='map']//li") == [
        "a excluded by you: 2 images, slice 1",
        "b shifted, as by a different breath-hold: 1 image, slice 2",
        "c out of step with the other slices: 4 images, slice 3",
    ]
    assert "".join(texts(page, "section[@class='map']//text[@class='marked']")) == "aabcccc"


def test_measure_marks_each_segment_on_the_plot_in_which_it_falls_short(report):
    result = known_result("measure", summary={"marked_segments": [2, 16]})
    result.segments.thickening_percent[1], result.segments.es_circumferential_strain_percent[15] = 5, -2
    page = report(result)
    marks = [
        figure.findall(".//text[@class='value marked']") for figure in page.iterfind(".//div[@class='plots']/figure")
    ]
    assert list(map(len, marks)) == [0, 1, 1, 0, 0] and len(page.findall(".//circle[@class='mark']")) == 2
    places = [(float(mark.get("x")), float(mark.get("y"))) for [mark] in marks[1:3]]
    (basal_x, basal_y), (apical_x, apical_y) = np.subtract(places, (104, 105.5))
    assert basal_x < -50 and basal_y < -30 and 20 < apical_x < 30 and abs(apical_y) < 1  # anteroseptal, then lateral
    body = text(page.find("body/main"))
    assert "than they do: 2, 16. This is a research aid" in body and "by the patient's orientation" in body
    assert not re.search("synthetic|predicted", body, re.IGNORECASE)


def test_segments_that_the_stack_does_not_show_are_left_empty(report):
    result = known_result("measure")
    for name in ("ed_thickness_mm", "thickening_percent", "es_circumferential_strain_percent"):
        getattr(result.segments, name)[:] = np.nan
    page = report(result)
    assert len(page.findall(".//path[@class='segment unknown']")) == 32
    assert not any("nan" in value for svg in page.iter("svg") for part in svg for value in part.attrib.values())


def test_a_single_slice_has_areas(report):
    areas = {"ed_area_cm2": 20.0, "es_area_cm2": 9.0}
    result = known_result("measure", beat=small_beat(2, (48, 40, 1)))
    volumes = dict.fromkeys(key for key in result.summary["sources"] if key.endswith(("_ml", "_g")))
    result.summary.update(volumes | areas, sources=result.summary["sources"] | dict.fromkeys(areas, "measured"))
    page = report(replace(result, curves=replace(result.curves, unit="cm2")))
    assert list(values(page))[:3] == ["Change of area", "ED area", "ES area"] and "Areas" in texts(page, "h2")


def test_times_are_given_only_where_they_are_known(report):
    for options, units in (({"heart_rate": 70}, ["ms"]), ({}, ["% of cycle"]), ({"beat": small_beat(2)}, [])):
        assert texts(report(known_result("measure", **options)), "figcaption/small")[4:] == units


def test_many_warnings_shrink_the_printed_page(report):
    pages = [report(known_result(notices=[Notice("other", "Mind the base. " * 12)] * count)) for count in (0, 12)]
    scales = [float(page.find(".//main").get("style").rpartition("--fit:")[2]) for page in pages]
    assert scales == [1, pytest.approx(0.8, abs=0.05)]


def viewer_of(page):
    return json.loads(page.find(".//div[@class='viewer']").get("data-images"))


def test_the_viewer_holds_every_image_with_its_tag_and_labels_and_the_mosaic_every_slice(report):
    result = known_result("measure", [((1, 3), gap("measure")), (np.s_[4, :], {"suspect": "ghosted"})])
    data = viewer_of(page := report(result))
    tags, remarks = np.array(data["kinds"])[data["kind"]].T.reshape(2, 5, 5)
    assert (tags == result.record.tags).all() and remarks[4, 2] == "Suspect: ghosts, stripes or blur."
    assert [index for index, picture in enumerate(data["pictures"]) if not picture] == [1 * 5 + 3]
    labels = np.frombuffer(zlib.decompress(b64decode(data["labels"])), np.uint8).reshape(5, 5, -1)
    assert ((labels == LV).sum(2) == (result.labels == LV).sum((0, 1))).all()
    captions = texts(page, "section[@class='mosaic']//figcaption")
    assert captions == [f"{phase}: slice {index}" for index in range(5) for phase in ("ED", "ES")]
    assert re.fullmatch(r"\d{4}-\d\d-\d\d", texts(page, "time")[0])


def test_a_still_that_is_copied_out_keeps_its_mark(report):
    marks = []
    for image in report(known_result()).findall(".//section[@class='mosaic']//img")[:2]:
        corner = np.asarray(Image.open(io.BytesIO(b64decode(image.get("src").partition(",")[2]))), int)[-3:, :40]
        marks.append(np.abs(corner - MARK_COLOUR).mean() < 20)
    assert marks == [False, True]


@pytest.mark.parametrize("turn", [0, 90, 180, 210, 300])
@pytest.mark.parametrize("hand", [1, -1])
def test_the_walls_are_named_where_they_lie_in_the_picture(turn, hand):
    result, angle = known_result(), np.radians(turn)
    wall = replace(
        result.wall, septum=result.wall.directions(angle), inferior=hand * result.wall.directions(angle + np.pi / 2)
    )
    centre = np.argwhere(result.labels[..., 0] == LV).mean(0)
    for name, direction in (("Sep", wall.septum), ("Inf", wall.inferior)):
        x, y, _ = np.rint(centre + np.linalg.solve(result.ed.affine[:3, :3], 30 * direction)).astype(int)
        (cine := np.zeros(result.cine.shape))[x - 2 : x + 3, y - 2 : y + 3] = 1
        film = Film(replace(result, wall=wall, cine=cine))
        grey, labels = (draw(2, [0], (200, 200))[0] for draw in (film.greys, film.labels))
        middle = np.argwhere(labels == LV).mean(0)
        seen, named = np.argwhere(grey > 127).mean(0) - middle, 200 * np.array(film.walls[name][::-1]) - middle
        assert seen @ named > 0.98 * np.linalg.norm(seen) * np.linalg.norm(named)


def test_a_warning_leads_to_the_images_that_it_names_as_the_input_counts_them(report):
    # As with --frames, the input's frames 0-2 lie at 0, 2 and 4.
    cells = [(np.s_[:], {"input_frame": [0, -1, 1, -1, 2]}), ((1, 4), {"suspect": "ghosted"})]
    places = [((1, 3), (1, 2)), ((2,), ()), ((), (1,)), ((), ()), ((2,), (9,))]
    notices = [Notice("other", f"Warning {index}.", *place) for index, place in enumerate(places)]
    items = report(known_result("complete", cells, notices=notices)).iterfind(".//section[@class='reviews']//li")
    assert [texts(item, "button") for item in items] == [
        *(["Slice 1, frame 4", "Slice 3, frame 2"], ["Slice 2, frame 0"], ["Frame 2"], [], [])
    ]


def test_a_simulated_wall_is_named_and_outlined_and_segments_are_numbered(report):
    page = report(known_result(weaken="7,8:0.5;3:0", delay="12:120"))
    phrase = "Simulated wall: 50% less motion in segments 7-8; a delay of 120 ms in segment 12."
    assert phrase in texts(page, "header//p") and "8 mid anteroseptal" in texts(page, "section[@class='wall']/p/span")
    plots = page.findall(".//div[@class='plots']/figure")
    assert [len(plot.findall(".//path[@class='simulated']")) for plot in plots] == [0, 3, 3, 3, 3]
    names = {path.get("d"): text(path) for path in plots[1].iterfind(".//path[@class='segment']")}
    assert [names[path.get("d")][:2] for path in plots[1].iterfind(".//path[@class='simulated']")] == ["7:", "8:", "12"]
    assert texts(plots[0], "text[@class='number']") == [str(number) for number in range(1, 17)]


def test_strain_curves_are_dashed_where_they_are_not_measured(report):
    page = report(known_result("complete", [((2, 4), gap("complete"))]))
    for section in (sections := page.findall(".//section[@class='strain']")):
        lines = section.findall(".//polyline[@stroke-width='2.4']")
        assert [(len(line.get("points").split()), "stroke-dasharray" in line.attrib) for line in lines] == [
            (4, False),
            (2, True),
        ]
    assert len(sections) == 2 and not texts(
        report(known_result("measure", beat=small_beat(2))), "section[@class='strain']"
    )


@pytest.mark.parametrize(("appearance", "words"), [("generated", "a network repainted"), ("warp", "a pure warp")])
def test_it_says_whether_the_pictures_are_generated_or_warped(report, appearance, words):
    assert words in "".join(report(known_result(summary={"appearance": appearance})).itertext())
