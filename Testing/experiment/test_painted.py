"""Methods that are scored through the segmenter."""

from functools import partial

import numpy as np
import pytest
import torch

from PhaseFlowCore.cohorts.acdc import read_patient
from PhaseFlowCore.engine.engine import Engine
from PhaseFlowCore.evaluation.protocols import PROTOCOLS
from PhaseFlowCore.evaluation.subjects import Subject
from PhaseFlowCore.experiment.painted import Painting, ThroughSegmenter, blended_labels
from PhaseFlowCore.geometry.grids import resample
from PhaseFlowCore.heart.segmenting import HeartSegmenter
from PhaseFlowCore.model.loaded import Model
from PhaseFlowCore.model.phase import contraction, linear_phase
from PhaseFlowCore.motion.slicewise.conditions import motion_view, motion_windows
from PhaseFlowCore.motion.slicewise.method import SlicewiseWarp
from PhaseFlowCore.options import Options
from PhaseFlowCore.training.cycles import observe_cycle
from Testing.cohorts import ES, phantom_patient, write_phantom_cohort
from Testing.released.samples import WEIGHTS


@pytest.fixture(scope="module")
def model():
    return Model.load(WEIGHTS, "cpu")


@pytest.fixture(scope="module")
def subject(model, tmp_path_factory):
    patient = read_patient(write_phantom_cohort(tmp_path_factory.mktemp("cohort"), 1, first=5) / "patient001")
    return Subject(patient, observe_cycle(patient, HeartSegmenter.of(model)))


@pytest.fixture(scope="module")
def oracle(model, subject):
    """Paints the real ES."""
    images, anatomy, view = torch.from_numpy(subject.cycle.images), subject.cycle.anatomy, model.config.view
    change = resample(images[:, [ES]] - images[:, :1], anatomy.grid, motion_view(anatomy, view))
    change /= np.ptp(motion_windows(images[:, :1], anatomy, view)[0])
    strengths = torch.tensor(contraction(linear_phase(view.frames))[1:]).float().view(-1, 1, 1, 1)
    return partial(Painting, network=lambda *_: change[:, None] * strengths)


def test_a_painter_that_paints_the_real_es_gets_the_real_ef(model, subject, oracle):
    prediction = PROTOCOLS["expert_mask"].predict(Engine(model, method=oracle), subject)
    scores = prediction.scores
    assert scores["true_ef"] > 50 and scores["ef_error"] < 10
    assert scores["es_gain_db"] > 6 and scores["frame_0_exact"] == 1
    assert prediction.displacement is None and "folded_fraction" not in scores


def test_a_warp_through_the_segmenter_keeps_its_images_and_loses_its_labels(model, subject):
    methods = SlicewiseWarp, partial(ThroughSegmenter, method=SlicewiseWarp)
    own, segmented = (PROTOCOLS["expert_mask"].predict(Engine(model, method=one), subject) for one in methods)
    assert np.array_equal(own.cine, segmented.cine)
    assert own.scores["ed_dice_myocardium"] == 1 > segmented.scores["ed_dice_myocardium"]
    assert 0 < abs(own.scores["ef"] - segmented.scores["ef"]) < 10


def test_the_segmenter_treats_a_warp_as_it_does_a_painter(model, subject, oracle):
    image, mask = subject.patient.image(0), subject.patient.labels(0)
    painted, again = (
        Engine(model, method=method).synthesize(image, Options(), mask=mask)
        for method in (oracle, partial(ThroughSegmenter, method=oracle))
    )
    assert again.summary["ef_percent"] == pytest.approx(painted.summary["ef_percent"], abs=0.1)
    assert again.curves.lv == pytest.approx(painted.curves.lv, abs=0.05 * painted.curves.lv[0])


@pytest.mark.parametrize("share", [0, 0.3, 1])
def test_between_key_frames_every_area_changes_linearly(share):
    first, second = (phantom_patient(0)[1].labels[:, :, 3, frame] for frame in (0, ES))
    areas = [np.bincount(labels.ravel()) for labels in (first, second, blended_labels(first, second, share))]
    assert areas[2] == pytest.approx(areas[0] + share * (areas[1] - areas[0]), abs=2) and areas[1][3] < areas[0][3] - 50
