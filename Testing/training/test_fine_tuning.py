"""Adapt a model to a site's labelled patients or unlabelled cines."""

import json

import numpy as np
import pytest
from safetensors.torch import load_file

from PhaseFlowCore.imaging.nifti import write_nifti
from PhaseFlowCore.methods.folder import SHIPPED_MODEL, ModelFolder
from PhaseFlowCore.training.labelling import label_cines
from Testing.cohorts import phantom_patient, write_phantom_cohort
from Testing.released.samples import WEIGHTS, weights_of
from Testing.training.runs import SPATIAL_NETWORKS, contents, label_partly, train, write_config


@pytest.mark.parametrize(
    ("source", "labelled", "stages"),
    [
        ("shipped", True, {"locator", "segmenter", "strength", "motion", "appearance"}),
        (weights_of("0.2"), False, {"motion", "appearance"}),
        (WEIGHTS, False, {"phase", "motion"}),
    ],
    ids=["labelled", "unlabelled, of release 0.2", "of the published method"],
)
def test_a_model_is_fine_tuned_with_or_without_labels(tmp_path, capsys, source, labelled, stages):
    site = tmp_path / "site"
    if labelled:
        write_phantom_cohort(site, 2, test=0)
    else:
        site.mkdir()
        for index in range(2):
            cine = phantom_patient(index)[1].cine
            write_nifti(site / f"cine {index}.nii.gz", np.roll(cine.voxels, index, 3), cine.affine, synthetic=False)
        (site / "broken.nii.gz").touch()
    folders = model, start = tmp_path / "model", SHIPPED_MODEL if source == "shipped" else source
    # A spatial model that lacks the appearance has it switched on.
    is_new = "appearance" in stages and not ModelFolder.read(start).has("appearance")
    networks = SPATIAL_NETWORKS if "appearance" in stages else SPATIAL_NETWORKS[:-1]
    added = {"appearance": {"widths": [8, 8]}} if is_new else None
    config = write_config(tmp_path / "short.yaml", model=added, stages=networks, steps=2, batch_size=2)
    assert train(site, model, "--from", source, "--config", config) == 0

    assert changed_stages(*folders) == stages
    assert ("leaving out broken.nii.gz" in capsys.readouterr().err) != labelled
    ours, theirs = (load_file(folder / "motion.safetensors") for folder in folders)
    assert max((ours[name] - theirs[name]).abs().max() for name in ours) < 0.01
    for stage, table in {"phase": "examples", "strength": "efs"}.items():
        if stage in stages:
            ours, theirs = (json.loads(contents(folder)[stage])[table] for folder in folders)
            assert len(ours) == len(theirs) + 2


def changed_stages(model, source):
    ours, theirs = (
        {
            stage: json.loads(content) if stage == "calibration" else content
            for stage, content in contents(folder).items()
        }
        for folder in (model, source)
    )
    return {stage for stage in ours if ours[stage] != theirs.get(stage)}


def test_a_site_with_partial_labels_alone_adapts_only_the_segmenters(tiny, tmp_path):
    site = label_partly(write_phantom_cohort(tmp_path / "site", 2, test=0))
    assert train(site, tmp_path / "model", "--from", tiny, "--config", write_config(tmp_path / "c.yaml", steps=2)) == 0
    assert changed_stages(tmp_path / "model", tiny) == {"locator", "segmenter"}


def test_priors_of_a_kind_that_the_source_lacks_are_fitted_to_the_site_alone(tiny, tmp_path):
    site, source = write_phantom_cohort(tmp_path / "site", 2, test=0), tiny
    for is_pooled, stage, table in ((True, "strength", "efs"), (False, "phase", "examples")):
        config = write_config(tmp_path / "c.yaml", model={"pooled_priors": is_pooled}, steps=1)
        assert train(site, tmp_path / stage, "--from", source, "--config", config) == 0
        assert len(json.loads(contents(source := tmp_path / stage)[stage])[table]) == 2


def test_other_sizes_than_the_sources_are_refused(data, tiny, tmp_path, capsys):
    config = write_config(tmp_path / "wider.yaml", model={"locator": {"widths": [8, 8]}}, steps=1)
    assert train(data, tmp_path / "model", "--from", tiny, "--config", config) == 2
    assert "other sizes than this run's" in capsys.readouterr().err


def test_another_cine_of_the_same_name_is_labelled_anew(tmp_path):
    (site := tmp_path / "site").mkdir()
    cine, patients = phantom_patient(0)[1].cine, []
    for shift in (0, 0, 2):
        write_nifti(site / "a.nii", np.roll(cine.voxels, shift, 3), cine.affine, synthetic=False)
        patients += label_cines(site, SHIPPED_MODEL, tmp_path / "cache", "cpu")
    assert patients[0] == patients[1] and patients[2].ed == (patients[0].ed + 2) % 5
    assert patients[0].digest != patients[2].digest
