"""Whatever is called acquired is the input's own image, and whatever is called measured rests on such images alone."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging import limits
from PhaseFlowCore.imaging.phantom import make_phantom_cine
from PhaseFlowCore.imaging.reading import read_stack
from PhaseFlowCore.options import JOBS, Options
from PhaseFlowCore.pipeline import animation
from PhaseFlowCore.pipeline.engine import check_job
from PhaseFlowCore.pipeline.inputs import Inputs
from PhaseFlowCore.pipeline.preparation import Cache
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV
from Testing.imaging.made_dicom import make_series, save

FRAMES, ES = 12, 5
STUDIES = (
    "sunnybrook/SCD0000101",
    "sunnybrook/SCD0000401",
    "dyskinesia/SCD0000501",
    "acdc/patient090/patient090_4d.nii.gz",
)


@pytest.fixture(scope="module")
def phantom():
    return make_phantom_cine(frames=FRAMES, size=(72, 72, 8), spacing=(2.2, 2.2, 12))


@pytest.fixture(scope="module")
def whole(engine, phantom):
    cache = Cache()
    return lambda **options: engine.run("measure", Inputs(phantom.cine), Options(**options), cache=cache)


def blanked(image, cells):
    voxels = image.voxels.copy()
    voxels[:, :, *cells] = 0
    return replace(image, voxels=voxels)


def measured_values(result):
    summary = result.summary
    values = {name: summary[name] for name, source in summary["sources"].items() if source == "measured"}
    values |= {f"the cine's {name}": value for name, value in summary["measured_figures"].items()}
    values |= {
        frame: result.curves.lv[frame]
        for frame, source in enumerate(result.record.frame_sources)
        if source == "measured"
    }
    if result.motion_source == "measured":
        values["segments"] = np.nan_to_num(
            [result.segments.circumferential_strain_percent, result.segments.thickening_percent]
        ).tolist()
    return values


def missing_cells(random, shape):
    """Scattered images and, now and then, a run of frames or a whole slice."""
    missing = random.random(shape) < random.choice([0.02, 0.15])
    if random.random() < 0.5:
        missing[:, np.arange(random.integers(1, 4)) + random.integers(shape[1] - 3)] = True
    if random.random() < 0.3:
        missing[random.integers(shape[0])] = True
    return missing


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("seed", range(4))
def test_acquired_images_are_the_inputs_and_no_measured_value_depends_on_the_others(
    engine, phantom, monkeypatch, job, seed
):
    random = np.random.default_rng([seed, JOBS.index(job)])
    missing = missing_cells(random, phantom.cine.voxels.shape[2:])
    cine = replace(phantom.cine, acquired=~missing, heart_rate=70)
    result = engine.run(job, Inputs(blanked(cine, np.nonzero(missing))), Options())
    slices, frames = np.nonzero(result.is_real)
    sources = result.record["input_frame"][slices, frames]
    assert not missing[slices, sources].any()
    assert np.array_equal(result.cine[:, :, slices, frames], cine.voxels[:, :, slices, sources])
    assert job == "synthesize" or np.array_equal(result.is_real, ~missing)

    # Other voxels lie in the missing cells, and whatever is filled or predicted comes out wrong.
    def spoiled(draw):
        def spoil(*arguments, **keywords):
            beat = draw(*arguments, **keywords)
            new = ~beat.record.has_image
            beat.labels[new] = np.roll(beat.labels[new], 3, 1) * (np.arange(beat.labels.shape[3]) % 7 > 0)
            return replace(beat)

        return spoil

    for name in ("with_lost_slices", "warped_beat"):
        monkeypatch.setattr(animation, name, spoiled(getattr(animation, name)))
    voxels = np.where(missing, random.integers(0, 400, cine.voxels.shape), cine.voxels).astype(cine.voxels.dtype)
    other = engine.run(job, Inputs(replace(cine, voxels=voxels)), Options())
    assert not np.array_equal(other.labels, result.labels)
    assert measured_values(other) == measured_values(result)


@pytest.mark.parametrize("name", STUDIES)
def test_every_whole_shared_cine_comes_back_bit_for_bit_and_measured(engine, real_data, name):
    inputs, cache = Inputs(read_stack(real_data / name)), Cache()
    completed, measured = (engine.run(job, inputs, Options(), cache=cache) for job in ("complete", "measure"))
    for result in (completed, measured):
        assert np.array_equal(result.cine, inputs.image.voxels) and result.is_real.all()
        assert not result.summary["synthetic"] and result.summary["discarded"] == []
        assert result.summary["sources"]["ef_percent"] == "measured"
    assert completed.summary["filled"] == [] and np.array_equal(completed.labels, measured.labels)
    expert_efs = {"SCD0000101": 26.2, "SCD0000401": 33.5}
    if expert := expert_efs.get(Path(name).name):
        assert measured.summary["ef_percent"] == pytest.approx(expert, abs=7)


def test_blank_slices_of_an_es_stack_do_not_count_as_an_empty_heart(engine, real_data):
    ed, es = (read_stack(real_data / f"acdc/patient002/patient002_frame{frame}.nii.gz") for frame in ("01", "12"))
    clean, damaged = (
        engine.run("measure", Inputs(ed, es=stack), Options()).summary for stack in (es, blanked(es, [[3, 4]]))
    )
    assert damaged["ef_percent"] == pytest.approx(clean["ef_percent"], abs=5)
    assert (damaged["sources"]["edv_ml"], damaged["sources"]["ef_percent"]) == ("measured", "partly predicted")
    assert damaged["needs_review"] and [one["slice"] for one in damaged["discarded"]] == [3, 4]


def test_slices_that_the_reader_interpolated_are_not_acquired(engine, phantom, tmp_path):
    series = make_series(phantom.cine.voxels[..., :1], PixelSpacing=[2.2, 2.2])
    del series[3]
    result = engine.run("synthesize", Inputs(read_stack(save(tmp_path, series))), Options(frames=2))
    assert result.is_real.sum() == len(series) and (result.record["origin"] == "interpolated").sum() == 1
    assert result.summary["sources"]["edv_ml"] == "partly predicted"


def test_a_cine_whose_es_is_blank_has_no_measured_ef(engine, phantom, whole):
    inputs, cache = Inputs(blanked(phantom.cine, np.s_[:, 3:9])), Cache()
    synthesized, measured = (
        engine.run(job, inputs, Options(), cache=cache).summary for job in ("synthesize", "measure")
    )
    assert synthesized["measured_ef_percent"] is None and "edv_ml" in synthesized["measured_figures"]
    assert measured["sources"]["ef_percent"] == "predicted" and 3 <= measured["es_frame"] < 9
    assert measured["ef_percent"] == pytest.approx(whole().summary["ef_percent"], abs=12)
    with pytest.raises(InputError, match="no measured EF"):
        engine.run("synthesize", inputs, Options(ef="measured"), cache=cache)


@pytest.mark.parametrize("frames", [3, 4])
def test_a_cine_that_ends_before_es_has_no_measured_ef(engine, phantom, whole, frames):
    cine = replace(
        phantom.cine, voxels=phantom.cine.voxels[..., :frames], frame_interval_s=0.1, heart_rate=600 / frames
    )
    summary = engine.run("measure", Inputs(cine), Options()).summary
    assert (summary["sources"]["edv_ml"], summary["sources"]["ef_percent"]) == ("measured", "predicted")
    assert "beat_not_whole" in summary["warning_codes"] and summary["needs_review"]
    assert summary["ef_percent"] == pytest.approx(whole().summary["ef_percent"], abs=12)
    assert summary["heart_rate_source"] == "assumed", "the frames' span is no cycle"


def test_a_cine_that_covers_only_early_systole_is_completed_through_a_predicted_es(engine, phantom):
    cine = replace(phantom.cine, voxels=phantom.cine.voxels[..., :3])
    result = engine.run("complete", Inputs(cine), Options(covers=3 / FRAMES))
    summary, lv = result.summary, result.curves.lv
    assert summary["es_frame"] > 2 and summary["sources"]["ef_percent"] == "predicted"
    assert summary["esv_ml"] == pytest.approx(lv.min(), abs=0.01) and lv.min() < 0.9 * lv[2]


@pytest.mark.parametrize("job", ["measure", "synthesize"])
def test_a_cine_whose_ed_is_blank_has_no_measured_edv(engine, phantom, job):
    summary = engine.run(job, Inputs(blanked(phantom.cine, np.s_[:, [10, 11, 0, 1]])), Options()).summary
    assert summary["sources"]["edv_ml"] == "partly predicted" and "beat_not_whole" in summary["warning_codes"]


def test_a_frame_of_a_later_beat_names_the_same_phase_of_the_one_that_is_kept(engine, phantom):
    twice = replace(phantom.cine, voxels=np.tile(phantom.cine.voxels, 2))
    summary = engine.run("measure", Inputs(twice), Options(es_frame=FRAMES + 4)).summary
    assert (summary["frames"], summary["es_frame"]) == (FRAMES, 4)


def test_nothing_that_rests_on_an_assumed_heart_rate_is_measured(whole):
    assumed, known = whole(), whole(heart_rate=70)
    assert assumed.summary["cardiac_output_l_min"] is None and assumed.timing_source == "predicted"
    assert known.summary["sources"]["cardiac_output_l_min"] == known.timing_source == "measured"


def test_the_summary_says_whose_labels_were_used_and_which_segments_are_marked(engine, phantom, whole):
    mask = replace(phantom.cine.frame(0), voxels=phantom.labels[..., 0])
    result = engine.run("measure", Inputs(phantom.cine, mask), Options())
    assert (result.summary["labels_source"], whole().summary["labels_source"]) == ("user", "model")
    assert set(result.record["labels"][:, 0]) == {"user"} and set(result.record["labels"][:, ES]) == {"propagated"}
    assert result.summary["marked_segments"] == (1 + np.flatnonzero(result.segments.outside_expected)).tolist()


def test_the_user_sets_ed_and_es_and_is_warned_of_a_poor_choice(whole):
    own, chosen = whole().summary, whole(ed_frame=11, es_frame=9)
    assert (own["ed_frame"], own["es_frame"]) == (0, ES)
    assert [chosen.summary[f"{name}_frame"] for name in ("ed", "es", "rv_ed", "rv_es")] == [11, 9, 11, 9]
    assert chosen.summary["esv_ml"] == pytest.approx(chosen.curves.lv[9], abs=0.01)
    assert "es_frame_not_smallest" in chosen.summary["warning_codes"]
    for frames, cause in (({"es_frame": FRAMES}, "no frame 12"), ({"ed_frame": 2, "es_frame": 2}, "both ED and ES")):
        with pytest.raises(InputError, match=cause):
            whole(**frames)


def test_a_late_rv_has_its_own_ed_and_es(engine, phantom):
    late = np.roll(phantom.labels, 1, 3) == RV
    labels = np.where(phantom.labels > RV, phantom.labels, late).astype(np.uint8)
    result = engine.run("measure", Inputs(phantom.cine, replace(phantom.cine, voxels=labels)), Options())
    summary = result.summary
    assert (summary["es_frame"], summary["rv_es_frame"]) == (ES, ES + 1)
    assert result.curves.rv[ES] > summary["rv_esv_ml"] == pytest.approx(result.curves.rv[ES + 1], abs=0.01)


def test_papillary_muscles_move_from_the_cavity_to_the_wall_on_request(engine, real_data):
    ed, es = (read_stack(real_data / f"acdc/patient002/patient002_frame{frame}.nii.gz") for frame in ("01", "12"))
    inputs, cache = Inputs(ed, es=es), Cache()
    wall, cavity = (
        engine.run("measure", inputs, Options(papillary=place), cache=cache) for place in ("wall", "cavity")
    )
    moved = wall.labels != cavity.labels
    assert (wall.labels[moved] == MYOCARDIUM).all() and (cavity.labels[moved] == LV).all()
    assert np.median(ed.voxels[moved[..., 0]]) < 0.7 * np.median(ed.voxels[wall.labels[..., 0] == LV])
    lost = cavity.summary["edv_ml"] - wall.summary["edv_ml"]
    assert 0.05 < lost / cavity.summary["edv_ml"] < 0.3
    assert wall.summary["lv_mass_g"] - cavity.summary["lv_mass_g"] == pytest.approx(1.05 * lost, abs=0.01)
    asked = engine.run("synthesize", Inputs(ed), Options(papillary="wall", ef=40, frames=2))
    assert asked.summary["ef_percent"] == pytest.approx(40, abs=1)


def test_no_job_writes_to_its_input_or_lets_its_result_do_so(engine, phantom, whole):
    before = phantom.cine.voxels.copy()
    completed = engine.run("complete", Inputs(phantom.cine), Options(discard="2:3"))
    completed.cine[...] = 0
    assert np.array_equal(phantom.cine.voxels, before) and not whole().cine.flags.writeable


@pytest.mark.parametrize(("job", "options"), [("complete", {"discard": "2:3-5;4"}), ("synthesize", {"noise": "fresh"})])
def test_an_input_that_is_given_up_holds_the_same_result(engine, phantom, job, options):
    own = replace(phantom.cine, voxels=np.roll(phantom.cine.voxels, 2, 3))
    apart, over = (engine.run(job, Inputs(own, is_disposable=flag), Options(**options)) for flag in (False, True))
    assert np.shares_memory(over.cine, own.voxels) and not np.shares_memory(apart.cine, own.voxels)
    assert np.array_equal(over.cine, apart.cine) and (over.summary, over.fingerprint) == (
        apart.summary,
        apart.fingerprint,
    )


def test_a_result_is_never_saved_over_the_file_that_it_was_read_from(engine, phantom, tmp_path):
    engine.run("complete", Inputs(phantom.cine), Options()).save(tmp_path)
    result = engine.run("measure", Inputs(read_stack(tmp_path / "cine.nii.gz")), Options())
    with pytest.raises(InputError, match="is an input of this run"):
        result.save(tmp_path, overwrite=True)
    assert (tmp_path / "cine.nii.gz").is_file()


def test_a_job_that_is_too_large_is_refused_with_advice_that_it_can_take(phantom, monkeypatch):
    monkeypatch.setattr(limits, "free_bytes", lambda: 1e8)
    huge = replace(phantom.cine, voxels=np.broadcast_to(np.int16(1), (1024, 1024, 12, 30)))
    with pytest.raises(InputError, match=r"crop the image to the heart\.$"):
        check_job("measure", Inputs(huge), Options())
    with pytest.raises(InputError, match="fewer frames"):
        check_job("synthesize", Inputs(huge.frame(0)), Options())
