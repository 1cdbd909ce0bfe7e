"""The standard list, of spatial and slicewise entries, on two cohorts of phantoms and the shipped model's stages."""

import json
from pathlib import Path

import pytest

from PhaseFlowCore.cli.main import main
from PhaseFlowCore.engine.engine import Engine
from PhaseFlowCore.experiment import frozen
from PhaseFlowCore.model.folder import SHIPPED_MODEL
from Testing.cohorts import write_phantom_cohort
from Testing.evaluation.made_cycles import true_ef

TINY = Path(__file__).with_name("tiny_standard.yaml")
SPATIAL, SLICEWISE = ["ours", "no_flow", "in_plane", "first_cohort"], ["slicewise", "cvae"]


def experiment(cohorts, folder, *flags, config=TINY):
    words = [*cohorts, "-o", folder, "--config", config, "--model", SHIPPED_MODEL, "--device", "cpu", *flags]
    return main(["experiment", *map(str, words)])


@pytest.fixture(scope="module")
def cohorts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    return write_phantom_cohort(folder / "one", 3), write_phantom_cohort(folder / "other", 1, test=0, first=3)


@pytest.fixture(scope="module")
def stages_trained():
    return []


@pytest.fixture(scope="module")
def folder(cohorts, stages_trained, tmp_path_factory):
    def spy(run, only):
        stages_trained.append(only)
        return train_stages(run, only)

    folder, train_stages = tmp_path_factory.mktemp("experiment"), frozen.train_stages
    with pytest.MonkeyPatch.context() as patched:
        patched.setattr(frozen, "train_stages", spy)
        patched.setattr("PhaseFlowCore.evaluation.files.report_page", lambda evaluation: "")
        for names in (SPATIAL, SLICEWISE):
            assert experiment(cohorts, folder, "--stage", "train", "--only", *names) == 0
            stages_trained.append(names)
        assert experiment(cohorts[:1], folder, "--stage", "evaluate") == 0
    return folder


def test_the_vae_and_the_templates_are_trained_once_and_only_when_an_entry_needs_them(folder, stages_trained):
    assert stages_trained == [SPATIAL, "phase", "vae", SLICEWISE]
    assert not (folder / "entries/ours/vae.safetensors").exists()
    assert Engine(folder / "entries/slicewise", "cpu").model.vae is not None


def test_only_the_entry_with_a_flow_has_seeds_that_vary_by_region(folder):
    methods = json.loads((folder / "summary.json").read_text())["methods"]
    assert list(methods)[:7] == [*SPATIAL, *SLICEWISE, "ours+segmenter"]
    assert methods["ours"]["seeds_sd"]["value"] > 0.01 > methods["no_flow"]["seeds_sd"]["value"]
    assert methods["no_flow"]["seeds_crps_ratio"]["value"] == pytest.approx(1, abs=0.02)
    assert "seeds_sd" in methods["slicewise"] and "seeds_sd" not in methods["cvae"]


def test_an_entry_of_one_cohort_has_its_own_motion_and_prior_and_is_said_to_share_the_segmenter(folder):
    own, ours = (folder / "entries" / name for name in ("first_cohort", "ours"))
    assert Engine(own, "cpu").model.strength.efs[:, 0] == pytest.approx([true_ef(0), true_ef(1)], abs=0.01)
    differing = [
        path.name for path in sorted(own.glob("*.safetensors")) if path.read_bytes() != (ours / path.name).read_bytes()
    ]
    assert differing == ["motion.safetensors"]
    assert (own / "seen_patients.txt").read_text() == (ours / "seen_patients.txt").read_text()
    assert "but the segmenter that all entries share" in (folder / "tables.md").read_text()


def test_with_one_cohort_that_entry_is_left_out_and_an_unknown_cohort_is_refused(cohorts, tmp_path, capsys):
    assert experiment(cohorts[:1], tmp_path / "out", "--stage", "train", "--only", "first_cohort") == 0
    assert "first_cohort: left out" in capsys.readouterr().out and not (tmp_path / "out/entries").exists()
    (listed := tmp_path / "list.yaml").write_text("entries: [{name: a, cohorts: [acdc]}]")
    assert experiment(cohorts, tmp_path / "new", config=listed) == 2
    assert "choose from first, one, other" in capsys.readouterr().err and not (tmp_path / "new").exists()


def test_a_slicewise_list_takes_what_a_spatial_model_can_lend_and_trains_the_rest(cohorts, tmp_path):
    flags = "--preset", "compact", "--stage", "train", "--only", "ours"
    (config := tmp_path / "list.yaml").write_text(TINY.read_text().replace("  spatial:", "  # spatial:"))
    assert experiment(cohorts[:1], tmp_path / "out", *flags, config=config) == 0
    entry = tmp_path / "out/entries/ours"
    assert (entry / "segmenter.safetensors").read_bytes() == (SHIPPED_MODEL / "segmenter.safetensors").read_bytes()
    assert Engine(entry, "cpu").model.config.spatial is None
