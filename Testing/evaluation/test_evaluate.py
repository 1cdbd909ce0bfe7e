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
from PhaseFlowCore.cohorts.data import read_cohort, read_data
from PhaseFlowCore.cohorts.splits import SEEN_FILE, seen_patients_bytes
from PhaseFlowCore.errors import NoHeartError
from PhaseFlowCore.evaluation.comparison import Evaluation, compare
from PhaseFlowCore.evaluation.evaluate import FIGURES, evaluate
from PhaseFlowCore.evaluation.folder import EVALUATION_FILES, check_evaluation_folder, read_evaluation, save_evaluation
from PhaseFlowCore.evaluation.protocols import PROTOCOLS
from PhaseFlowCore.evaluation.report import page as page_module
from PhaseFlowCore.evaluation.report.images import worst_cases
from PhaseFlowCore.evaluation.report.page import report_page
from PhaseFlowCore.evaluation.report.tables import headline_table
from PhaseFlowCore.evaluation.subjects import Contestant, HeldOut, held_out_curves
from PhaseFlowCore.evaluation.timing import score_timing
from PhaseFlowCore.methods.folder import SHIPPED_MODEL
from PhaseFlowCore.metrics.phase import contraction
from PhaseFlowCore.pipeline.engine import Engine
from Testing.cohorts import write_mnms_case, write_phantom_cohort
from Testing.evaluation.phantoms import plain_backbones, summary_of, true_ef
from Testing.released.samples import RELEASES, WEIGHTS, unpack_samples

BASELINES = ["ed_repeated", "mean_ef", "ef_from_ed_volumes", "true_group_mean_ef"]
QUICK = ["--figures", "protocols", "--device", "cpu"]


def read_cases(folder):
    with (folder / "cases.csv").open(encoding="utf-8-sig", newline="") as text:
        return {(row["case"], row["method"]): row for row in csv.DictReader(text)}


def pictures(page):
    return [Image.open(io.BytesIO(base64.b64decode(data))) for data in re.findall(r'base64,([^"]*)"', page)]


@pytest.fixture
def no_pictures(monkeypatch):
    monkeypatch.setattr("PhaseFlowCore.evaluation.report.page._pictures", lambda _: [])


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
    summary, cases = summary_of(scored), read_cases(scored)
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


def test_the_report_holds_every_picture_and_needs_no_other_file(scored):
    page = (scored / "report.html").read_text(encoding="utf-8")
    assert len(pictures(page)) == 8
    assert all(np.asarray(picture.convert("L")).std() > 5 for picture in pictures(page))
    assert not re.search(r'<link|url\(|href=|src="(?!data:)', page)
    for words in ("Synthetic motion", "Wilcoxon", "Phase RMSE by group", "Jacobians by group", "Fine detail at ES"):
        assert words in page


def test_without_backbones_nothing_stands_under_the_names_lpips_and_fid(scored):
    summary = summary_of(scored)
    assert not any({"lpips", "fid"} & set(figures) for figures in summary["methods"].values())
    assert "| not computed | not computed |" in (scored / "tables.md").read_text()
    assert "<td>not computed</td>" in (scored / "report.html").read_text(encoding="utf-8")


def test_injected_backbones_score_every_method_that_has_frames(mnms):
    for figures in mnms.summary["methods"].values():
        assert figures["lpips"]["value"] > 0
        assert figures["fid"]["value"] > 0
    assert mnms.summary["perceptual"] == "computed" and mnms.summary["backbones"] == "They are plain."


def test_an_mnms_case_scores_as_its_acdc_twin_does_and_is_given_no_group(scored, mnms):
    assert list(mnms.methods) == ["image_alone", "expert_mask", "ed_repeated"]
    for name, found in mnms.methods.items():
        scores, twin = found.cases[0].scores, read_cases(scored)["patient006", name]
        assert "group_right" not in scores
        for metric in ("ef_error", "volume_mae", "es_dice_lv", "psnr_db"):
            assert scores[metric] == pytest.approx(float(twin[metric]), rel=1e-4)


@pytest.mark.parametrize("name", EVALUATION_FILES)
def test_somebody_elses_file_is_never_replaced(cohort, tmp_path, capsys, name):
    (tmp_path / name).write_text(mine := '{"methods": ["mine"]}')
    assert main(["evaluate", str(cohort), "-o", str(tmp_path)]) == 2
    assert "is never replaced" in capsys.readouterr().err
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, mine)]


def test_an_empty_split_is_refused_and_an_earlier_evaluation_is_kept(cohort, scored, capsys):
    before = (scored / "summary.json").read_bytes()
    assert main(["evaluate", str(cohort), "-o", str(scored), "--split", "val"]) == 2
    assert "no patient in its val split" in capsys.readouterr().err
    assert (scored / "summary.json").read_bytes() == before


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


def test_the_command_offers_every_group_of_figures_and_no_other(cohort, tmp_path, capsys):
    assert command.FIGURES == FIGURES
    assert main(["evaluate", str(cohort), "-o", str(tmp_path), "--figures", "seeds,sede"]) == 2
    assert "choose from beat, protocols" in capsys.readouterr().err


def test_users_text_stays_text(mnms, tmp_path, no_pictures):
    titled = replace(
        mnms, methods=dict(mnms.methods), models=[replace(mnms.models[0], title="<b>a|b</b>"), *mnms.models[1:]]
    )
    titled.methods["image_alone"] = titled.models[0]
    named = replace(titled, part=replace(mnms.part, cohort="=<I>"))
    save_evaluation(tmp_path, Evaluation(mnms.model, "test", [titled, named]))
    page, row = (tmp_path / "report.html").read_text(encoding="utf-8"), read_cases(tmp_path)["A1B2", "image_alone"]
    assert "&lt;I&gt;" in page and "<I>" not in page and "<b>a|b" not in page and "<i>" not in page
    assert r"| \<b>a\|b\</b> |" in (tmp_path / "tables.md").read_text()
    assert row["group"].startswith("'=") and row["cohort"] == "'=<I>"


def test_a_refused_heart_is_counted_and_a_report_is_still_made(engine, cohort):
    def refuse(subject):
        raise NoHeartError("No heart.")

    part = HeldOut("phantoms", "test", True, read_cohort(cohort, 0).patients("test")[1:], [])
    comparison = compare(part, engine.model, SHIPPED_MODEL, [Contestant("blind", "Blind", refuse)], "None.")
    assert comparison.summary["methods"]["blind"] == {"refused": {"value": 1, "interval": [1, 1], "patients": 1}}
    page = report_page(Evaluation(engine.model, "test", [comparison]))
    assert not pictures(page) and "<td>patient007</td>" in page


def test_each_cohort_is_reported_apart_and_only_on_what_was_drawn(tmp_path, capsys, no_pictures):
    whole, partial = write_phantom_cohort(tmp_path / "whole", 1), write_phantom_cohort(tmp_path / "partial", 3, first=6)
    for info in partial.glob("*/Info.cfg"):
        info.write_text(info.read_text() + "Labelled: RV, LV\n")
    assert (
        main(["evaluate", str(whole), str(partial), "-o", str(tmp_path / "out"), "--figures", "protocols,measure"]) == 0
    )
    printed, cohorts = capsys.readouterr(), summary_of(tmp_path / "out")["cohorts"]
    assert "Headlines: partial" in printed.out and "1 of these 1 patients are partly labelled" in printed.out
    assert list(cohorts["whole"]["methods"]) == ["image_alone", "expert_mask", "ed_repeated"]
    methods = cohorts["partial"]["methods"]
    assert list(methods) == ["image_alone", *BASELINES]
    assert methods["mean_ef"]["ef"]["value"] == pytest.approx((true_ef(6) + true_ef(7)) / 2)
    for scores in (methods["image_alone"], cohorts["partial"]["trials"]["measure"]["phaseflow"]):
        assert {"ef_error", "ed_dice_rv"} <= set(scores) and not {"ed_dice_myocardium", "mass_error_percent"} & set(
            scores
        )
    assert read_cases(tmp_path / "out")["patient003", "mean_ef"]["cohort"] == "partial"
    assert "Headlines: partial" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


def test_a_models_own_record_says_whom_it_saw_whether_it_takes_a_group_and_how_it_is_scored(cohort, scored, tmp_path):
    model = shutil.copytree(SHIPPED_MODEL, tmp_path / "model")
    config = yaml.safe_load((model / "config.yaml").read_text()) | {"groups": {"cohort": "mnms", "all_five": False}}
    config["training"]["score_size"] = 128
    (model / "config.yaml").write_text(yaml.safe_dump(config))
    (model / SEEN_FILE).write_bytes(seen_patients_bytes(read_cohort(cohort, 0).patients("test")[:1], None))
    [comparison] = evaluate(Engine(model, "cpu"), model, [cohort], "test", figures=[]).comparisons
    ours, native = comparison.models[0].cases[0].scores, read_cases(scored)["patient006", "image_alone"]
    assert "group_right" not in ours and ours["psnr_db"] > float(native["psnr_db"]) + 0.2
    assert (summary_of(scored)["seen_in_training"], comparison.summary["seen_in_training"]) == (0, 1)
    assert "fitted to 1 of these 2 patients" in headline_table(comparison).note


def test_a_model_that_does_not_track_is_scored_on_what_it_can_do(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(
        page_module, "_PICTURES", {title: one for title, one in page_module._PICTURES.items() if "latent" in title}
    )
    cohort, model = write_phantom_cohort(tmp_path / "cohort", 1), WEIGHTS
    assert (
        main(["evaluate", str(cohort), "-o", str(tmp_path), "--model", str(model), "--figures", "controls,gaps"]) == 0
    )
    assert "left out: gaps" in capsys.readouterr().out
    summary = summary_of(tmp_path)
    ours = summary["methods"]["image_alone"]
    assert not summary["trials"] and "asked_rv_ef_miss" not in ours and not (tmp_path / "trials.csv").exists()
    assert ours["asked_ef_miss"]["value"] < 1 < ours["asked_ef_drag"]["value"], "it has one gain for both"
    assert summary["real"]["latents_sd"]["value"] > summary["real"]["changes_sd"]["value"] > 0
    assert len(pictures((tmp_path / "report.html").read_text(encoding="utf-8"))) == 1


@pytest.mark.parametrize("release", RELEASES)
def test_an_earlier_releases_evaluation_is_read_whole_and_replaced_with_the_same_keys(
    scored, mnms, tmp_path, release, no_pictures
):
    folder = unpack_samples(tmp_path, release) / "evaluation"
    old, names, columns = summary_of(folder), {path.name for path in folder.iterdir()}, read_cases(folder)
    read = read_evaluation(folder)
    assert read == old | {"format_version": 2, "files": read["files"]} and {*read["files"], "summary.json"} == names
    assert old.keys() <= summary_of(scored).keys()
    for method, estimates in old["methods"].items():
        lost = estimates.keys() - summary_of(scored)["methods"][method].keys()
        assert all(name.startswith(("asked_", "seeds_", "sector_")) for name in lost), "those groups were not asked for"
    assert list(next(iter(columns.values())))[:4] == list(next(iter(read_cases(scored).values())))[:4]

    (folder / "notes.txt").write_text("mine")
    check_evaluation_folder(folder)
    save_evaluation(folder, Evaluation(mnms.model, "test", [mnms]))
    assert {path.name for path in folder.iterdir()} == names - {"trials.csv"} | {"notes.txt"}
    assert read_evaluation(folder)["cohort"] == mnms.part.cohort


def test_the_scores_outlive_an_interruption_of_the_drawing(mnms, tmp_path, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(page_module, "_pictures", interrupt)
    with pytest.raises(KeyboardInterrupt):
        save_evaluation(tmp_path, Evaluation(mnms.model, "test", [mnms]))
    assert set(read_evaluation(tmp_path)["files"]) == {"cases.csv", "tables.md"}


@pytest.fixture
def curves(engine, tmp_path):
    """They follow the shipped rhythm, so that only a synthesis at the right rate can match them."""
    (folder := tmp_path / "curves").mkdir()
    rhythm = engine.model.method.priors.rhythm
    patients, areas = ["patient,heart_rate_bpm,slice_spacing_mm,edv_ml,esv_ml"], ["patient,frame,lv_mm2"]
    for name, rate in {"slow": 45, "fast": 120, "learned": 70}.items():
        patients.append(f"{name},{rate},10,100,42")
        sizes = 10_000 - 5800 * contraction(rhythm.phases(16, rate, 58))
        areas += [f"{name},{frame},{size}" for frame, size in enumerate(sizes)]
    for name, lines in (("patients.csv", patients), ("areas.csv", areas)):
        (folder / name).write_text("\n".join(lines))
    (folder / "split.json").write_text(json.dumps({"train": ["learned"], "test": ["slow", "fast"]}))
    return folder


def test_a_split_without_curves_is_refused(curves, tmp_path, capsys):
    assert main(["evaluate", str(curves), "-o", str(tmp_path / "out"), "--split", "val"]) == 2
    assert "no curve in its val split" in capsys.readouterr().err


def test_the_held_out_curves_are_scored_with_their_rates(curves, tmp_path):
    out = tmp_path / "out"
    assert main(["evaluate", str(curves), "-o", str(out), "--device", "cpu"]) == 0
    timed = summary_of(out)["timed_curves"]["curves"]
    correlations = {name: one["curve_correlation"]["value"] for name, one in timed["methods"].items()}
    assert timed["curves"] == 2 and correlations["rhythm"] == pytest.approx(1, abs=1e-3)
    assert correlations["synthesized_untimed"] < 0.9 and 0.97 < correlations["synthesized"] < 1
    assert timed["methods"]["rhythm"]["filling_ratio_over_true"]["value"] == pytest.approx(1, abs=0.03)
    for name in ("report.html", "tables.md"):
        assert "Timed curves: curves" in (out / name).read_text(encoding="utf-8")
    assert "curves,slow,,timing,synthesized," in (out / "trials.csv").read_text(encoding="utf-8")
    check_evaluation_folder(out)


def test_beside_a_cohort_timed_curves_leave_its_keys_where_they_were(engine, curves, mnms):
    timing = score_timing(engine, "curves", "train", held_out_curves(read_data([curves], 0), "train")["curves"])
    summary = Evaluation(mnms.model, "train", [mnms], {"curves": timing}).summary
    assert "image_alone" in summary["methods"] and summary["timed_curves"]["curves"]["curves"] == 1
    assert "has learned its timing from train and val" in timing.note
