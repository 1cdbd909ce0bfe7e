"""The command, with the shipped model, on phantoms."""

import base64
import csv
import io
import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
import yaml
from PIL import Image

from PhaseFlowCore.cli import evaluate as command
from PhaseFlowCore.cli.main import main
from PhaseFlowCore.cohorts.cohort import read_cohort
from PhaseFlowCore.cohorts.seen_patients import SEEN_FILE, seen_patients_bytes
from PhaseFlowCore.engine.engine import Engine
from PhaseFlowCore.errors import NoHeartError
from PhaseFlowCore.evaluation import files
from PhaseFlowCore.evaluation.baselines import plain_baselines
from PhaseFlowCore.evaluation.comparison import Comparison, Evaluation
from PhaseFlowCore.evaluation.evaluate import FIGURES, evaluate
from PhaseFlowCore.evaluation.findings import examine
from PhaseFlowCore.evaluation.protocols import PROTOCOLS
from PhaseFlowCore.evaluation.report.page import report_page
from PhaseFlowCore.evaluation.report.stacks import worst_cases
from PhaseFlowCore.evaluation.subjects import Contestant
from PhaseFlowCore.model.folder import SHIPPED_MODEL
from Testing.cohorts import write_mnms_case, write_phantom_cohort
from Testing.evaluation.made_cycles import true_ef
from Testing.evaluation.stand_ins import plain_backbones
from Testing.released.samples import WEIGHTS

BASELINES = ["ed_repeated", "mean_ef", "ef_from_ed_volumes", "true_group_mean_ef"]
QUICK = ["--figures", "protocols", "--device", "cpu"]


def read_cases(folder):
    with (folder / "cases.csv").open(encoding="utf-8-sig", newline="") as text:
        return {(row["case"], row["method"]): row for row in csv.DictReader(text)}


def pictures(page):
    return [Image.open(io.BytesIO(base64.b64decode(data))) for data in re.findall(r'base64,([^"]*)"', page)]


@pytest.fixture(scope="module")
def engine():
    return Engine(device="cpu")


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """Of its two test patients, the second has no cine."""
    folder = write_phantom_cohort(tmp_path_factory.mktemp("cohort"), 7, test=2)
    (folder / "patient007" / "patient007_4d.nii.gz").unlink()
    return folder


@pytest.fixture(scope="module")
def scored(cohort, tmp_path_factory):
    folder = tmp_path_factory.mktemp("scores")
    assert main(["evaluate", str(cohort), "-o", str(folder), *QUICK]) == 0
    return folder


@pytest.fixture(scope="module")
def mnms(engine, tmp_path_factory):
    """The first test patient again, saved as M&Ms does, with a disease of its own."""
    folder = tmp_path_factory.mktemp("mnms")
    ed, es = write_mnms_case(folder, 5, "A1B2", ed=3)
    (folder / "cases.csv").write_text(f"External code,Pathology,ED,ES\nA1B2,=<i>$\\H|D$,{ed},{es}\n")
    return evaluate(engine, None, [folder], "test", plain_backbones(), ["protocols"]).comparisons[0]


def test_the_summary_is_the_mean_of_the_cases(scored):
    summary, cases = json.loads((scored / "summary.json").read_text()), read_cases(scored)
    assert summary["synthetic"] is True
    assert list(summary["methods"]) == [*PROTOCOLS, *BASELINES]
    for method, figures in summary["methods"].items():
        rows = [cases[name, method] for name in ("patient006", "patient007")]
        assert [float(row["true_ef"]) for row in rows] == pytest.approx([true_ef(5), true_ef(6)], abs=1e-3)
        mean = np.mean([abs(float(row["ef"]) - float(row["true_ef"])) for row in rows])
        assert figures["ef_error"]["value"] == pytest.approx(mean, abs=1e-3)
        assert (figures["volume_mae"]["patients"], rows[1]["volume_mae"]) == (1, "")
    assert [test["method"] for test in summary["tests"]] == [*PROTOCOLS, *BASELINES][1:]


def test_each_protocol_is_given_what_it_says_and_the_baselines_see_no_test_patient(scored):
    cases = read_cases(scored)
    for name, protocol in PROTOCOLS.items():
        row = cases["patient006", name]
        assert (float(row["ed_dice_myocardium"]) == 1) == protocol.expert_mask
        assert (row["group_right"] == "") == protocol.true_group
    assert float(cases["patient006", "mean_ef"]["ef"]) == pytest.approx(np.mean(list(map(true_ef, range(5)))), abs=1e-3)


def test_patients_that_the_model_was_fitted_to_are_counted_and_warned_of(cohort, scored, tmp_path, capsys):
    assert json.loads((scored / "summary.json").read_text())["seen_in_training"] == 0
    model = shutil.copytree(SHIPPED_MODEL, tmp_path / "model")
    (model / SEEN_FILE).write_bytes(seen_patients_bytes(read_cohort(cohort, 0).patients("test")[:1], None))
    assert main(["evaluate", str(cohort), "-o", str(tmp_path), "--model", str(model), "--figures", "beat"]) == 0
    assert json.loads((tmp_path / "summary.json").read_text())["seen_in_training"] == 1
    for text in (capsys.readouterr().out, (tmp_path / "report.html").read_text(encoding="utf-8")):
        assert "fitted to 1 of these 2 patients" in text


def test_the_report_holds_every_figure_and_needs_no_other_file(scored):
    page = (scored / "report.html").read_text(encoding="utf-8")
    assert len(pictures(page)) == 8
    assert all(np.asarray(picture.convert("L")).std() > 5 for picture in pictures(page))
    assert not re.search(r'<link|url\(|href=|src="(?!data:)', page)
    for words in ("Synthetic motion", "Wilcoxon", "Phase RMSE by group", "Jacobians by group", "Fine detail at ES"):
        assert words in page


def test_without_backbones_nothing_stands_under_the_names_lpips_and_fid(scored):
    summary = json.loads((scored / "summary.json").read_text())
    assert not any({"lpips", "fid"} & set(figures) for figures in summary["methods"].values())
    assert "| not computed | not computed |" in (scored / "tables.md").read_text()
    assert "<td>not computed</td>" in (scored / "report.html").read_text(encoding="utf-8")


def test_injected_backbones_score_every_method_that_has_frames(mnms):
    for figures in mnms.summary["methods"].values():
        assert figures["lpips"]["value"] > 0
        assert figures["fid"]["value"] > 0
    assert mnms.summary["perceptual"] == "computed"


def test_an_mnms_case_scores_as_its_acdc_twin_does_and_is_given_no_group(scored, mnms):
    assert list(mnms.methods) == ["image_alone", "expert_mask", "ed_repeated"]
    for name, found in mnms.methods.items():
        scores, twin = found.cases[0].scores, read_cases(scored)["patient006", name]
        assert "group_right" not in scores
        for metric in ("ef_error", "volume_mae", "es_dice_lv", "psnr_db"):
            assert scores[metric] == pytest.approx(float(twin[metric]), rel=1e-4)


def test_users_text_stays_text(mnms, tmp_path):
    mnms.models[0].title = "<b>a|b</b>"
    files.save_evaluation(tmp_path, Evaluation(mnms.model, "test", [mnms, replace(mnms, cohort="=<I>")]))
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "&lt;I&gt;" in page and "<I>" not in page and "<b>a|b" not in page
    assert r"| \<b>a\|b\</b> |" in (tmp_path / "tables.md").read_text()
    assert read_cases(tmp_path)["A1B2", "image_alone"]["group"].startswith("'=")
    assert read_cases(tmp_path)["A1B2", "image_alone"]["cohort"] == "'=<I>"


def test_a_refused_heart_is_counted_and_a_report_is_still_made(engine, cohort):
    def refuse(subject):
        raise NoHeartError("No heart.")

    methods = [Contestant("blind", "Blind", refuse), *plain_baselines([], np.zeros(1))]
    real, found = examine(read_cohort(cohort, 0).patients("test")[1:], methods, engine.model, None)
    comparison = Comparison(
        "phantoms", True, "test", 0, engine.model, real, found[:1], found[1:], [("ed_repeated", "blind")], "None.", {}
    )
    assert comparison.summary["methods"]["blind"] == {"refused": {"value": 1, "interval": [1, 1], "patients": 1}}
    page = report_page(Evaluation(engine.model, "test", [comparison]))
    assert not pictures(page) and "<td>patient007</td>" in page


@pytest.mark.parametrize("name", ["summary.json", "cases.csv", "trials.csv", "tables.md", "report.html"])
def test_somebody_elses_file_is_never_replaced(cohort, tmp_path, capsys, name):
    (tmp_path / name).write_text(mine := '{"methods": ["mine"]}')
    assert main(["evaluate", str(cohort), "-o", str(tmp_path)]) == 2
    assert "choose another folder" in capsys.readouterr().err
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, mine)]


def test_an_empty_split_is_refused_and_an_earlier_evaluation_is_kept(cohort, scored, capsys):
    before = (scored / "summary.json").read_bytes()
    assert main(["evaluate", str(cohort), "-o", str(scored), "--split", "val"]) == 2
    assert "no patient in its val split" in capsys.readouterr().err
    assert (scored / "summary.json").read_bytes() == before


def test_each_cohort_is_reported_apart_with_its_own_baselines_and_names(cohort, scored, tmp_path, capsys):
    other = write_phantom_cohort(tmp_path / "other", 3, first=6)  # three of the five names
    assert main(["evaluate", str(cohort), str(other), "-o", str(tmp_path / "out"), *QUICK]) == 0
    printed, summary = capsys.readouterr(), json.loads((tmp_path / "out/summary.json").read_text())
    assert "Cohort other" in printed.out and "patient007 is the same scan as" in printed.err
    first, second = (summary["cohorts"][name]["methods"] for name in (cohort.name, "other"))
    assert first == json.loads((scored / "summary.json").read_text())["methods"]
    assert list(second) == ["image_alone", "expert_mask", *BASELINES] and "group_right" not in second["image_alone"]
    assert second["mean_ef"]["ef"]["value"] == pytest.approx((true_ef(6) + true_ef(7)) / 2)
    assert read_cases(tmp_path / "out")["patient003", "mean_ef"]["cohort"] == "other"
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert len(pictures(page)) == 16 and "Headlines: other" in page
    files.check_evaluation_folder(tmp_path / "out")


def test_a_models_own_record_says_whether_it_takes_a_group_and_how_it_is_scored(cohort, scored, tmp_path):
    model = shutil.copytree(SHIPPED_MODEL, tmp_path / "model")
    config = yaml.safe_load((model / "config.yaml").read_text()) | {"groups": {"cohort": "mnms", "all_five": False}}
    config["training"]["score_size"] = 128
    (model / "config.yaml").write_text(yaml.safe_dump(config))
    [comparison] = evaluate(Engine(model, "cpu"), model, [cohort], "test", figures=["protocols"]).comparisons
    assert list(comparison.methods) == ["image_alone", "expert_mask", *BASELINES]
    ours, native = comparison.models[0].cases[0].scores, read_cases(scored)["patient006", "image_alone"]
    assert "group_right" not in ours and ours["psnr_db"] > float(native["psnr_db"]) + 0.2


def test_the_patients_table_has_each_ones_scores_under_headings_that_sort(scored):
    page, cases = (scored / "report.html").read_text(encoding="utf-8"), read_cases(scored)
    head, *rows = page.split("<h2>Patients</h2>")[1].split("</table>")[0].split("<tr>")[1:]
    titles = re.findall(r"<button>(.*?)</button>", head)
    shown = [dict(zip(titles, re.findall(r"<td>(.*?)</td>", row), strict=True)) for row in rows]
    assert [(row["Patient"], row["Correlation"] == "-") for row in shown] == [("patient006", 0), ("patient007", 1)]
    for row in shown:
        assert float(row["EF error"]) == round(float(cases[row["Patient"], "image_alone"]["ef_error"]), 1)


def test_the_worst_cases_are_those_of_the_largest_ef_errors_and_then_of_the_lowest_dice(mnms):
    [case] = mnms.models[0].cases
    dice = [name for name in case.scores if name.startswith("es_dice")]
    cases = [
        replace(case, name=name, scores={"ef_error": error} | dict.fromkeys(dice, overlap))
        for name, error, overlap in zip("abcde", (1, 30, 2, 20, 3), (0.6, 0.1, 0.9, 0.9, 0.5), strict=True)
    ]
    comparison = replace(mnms, models=[replace(mnms.models[0], cases=cases)])
    assert [case.name for case in worst_cases(comparison)] == list("bdea")


def test_a_slicewise_model_is_scored_on_what_it_can_do(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(files, "report_page", lambda evaluation: "")
    cohort = write_phantom_cohort(tmp_path / "cohort", 1)
    assert main(["evaluate", str(cohort), "-o", str(tmp_path), "--model", str(WEIGHTS)]) == 0
    assert "left out: stacks, gaps, spoiled, measure, simulation" in capsys.readouterr().out
    summary = json.loads((tmp_path / "summary.json").read_text())
    figures = summary["methods"]["image_alone"]
    assert not summary["trials"] and "asked_rv_ef_miss" not in figures and not (tmp_path / "trials.csv").exists()
    assert figures["asked_ef_miss"]["value"] < 1 < figures["asked_ef_drag"]["value"], "it has one gain for both"
    assert figures["seeds_span"]["value"] < 0.5


def test_the_command_offers_every_group_of_figures_and_no_other(cohort, tmp_path, capsys):
    assert command.FIGURES == FIGURES
    assert main(["evaluate", str(cohort), "-o", str(tmp_path), "--figures", "seeds,sede"]) == 2
    assert "choose from beat, protocols" in capsys.readouterr().err
