"""A folder of timed curves as DATA."""

import json

import numpy as np
import pytest

from PhaseFlowCore.cli.main import main
from PhaseFlowCore.model.loaded import Model
from PhaseFlowCore.model.phase import contraction
from Testing.cohorts import write_phantom_cohort

RATES = {"slow": 45, "fast": 120, "learned": 70}


@pytest.fixture
def curves(tmp_path):
    """They follow the shipped rhythm, so that only a synthesis at the right rate can match them."""
    (folder := tmp_path / "curves").mkdir()
    rhythm = Model.load(None, "cpu").rhythm
    patients, areas = ["patient,heart_rate_bpm,slice_spacing_mm,edv_ml,esv_ml"], ["patient,frame,lv_mm2"]
    for name, rate in RATES.items():
        patients.append(f"{name},{rate},10,100,42")
        sizes = 10_000 - 5800 * contraction(rhythm.phases(16, rate, 58))
        areas += [f"{name},{frame},{size}" for frame, size in enumerate(sizes)]
    for name, lines in (("patients.csv", patients), ("areas.csv", areas)):
        (folder / name).write_text("\n".join(lines))
    (folder / "split.json").write_text(json.dumps({"train": ["learned"], "test": ["slow", "fast"]}))
    return folder


def test_the_left_out_curves_are_scored_with_their_rates(curves, tmp_path):
    for _ in range(2):  # its own folder is one that it may replace
        assert main(["evaluate", str(curves), "-o", str(tmp_path / "out"), "--device", "cpu"]) == 0
    timed = json.loads((tmp_path / "out/summary.json").read_text())["timed_curves"]["curves"]
    correlations = {name: figures["curve_correlation"]["value"] for name, figures in timed["methods"].items()}
    assert timed["curves"] == 2 and correlations["rhythm"] == pytest.approx(1)
    assert correlations["synthesized_untimed"] < 0.9 and 0.97 < correlations["synthesized"] < 1
    assert np.isclose(timed["methods"]["rhythm"]["filling_ratio_over_true"]["value"], 1)
    for name in ("report.html", "tables.md"):
        assert "Timed curves: curves" in (tmp_path / "out" / name).read_text(encoding="utf-8")
    assert "curves,slow,,timing,synthesized," in (tmp_path / "out/trials.csv").read_text(encoding="utf-8")


def test_beside_a_cohort_they_leave_its_keys_where_they_were(curves, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("PhaseFlowCore.evaluation.files.report_page", lambda evaluation: "")
    data = [str(write_phantom_cohort(tmp_path / "cohort", 1, test=0)), str(curves)]
    assert main(["evaluate", *data, "-o", str(tmp_path / "out"), "--split", "train", "--figures", "beat"]) == 0
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert "image_alone" in summary["methods"] and summary["timed_curves"]["curves"]["curves"] == 1
    assert "has learned its timing from train and val" in capsys.readouterr().out


def test_a_split_without_curves_is_refused(curves, tmp_path, capsys):
    assert main(["evaluate", str(curves), "-o", str(tmp_path / "out"), "--split", "val"]) == 2
    assert "no curve in its val split" in capsys.readouterr().err
