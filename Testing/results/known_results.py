"""Results with known content, made from the phantom without the model."""

from functools import cache

import numpy as np

from PhaseFlowCore.anatomy.wall import Wall
from PhaseFlowCore.imaging.phantom import make_phantom_cine
from PhaseFlowCore.imaging.stack import DisplacementSequence
from PhaseFlowCore.metrics.phase import linear_phase
from PhaseFlowCore.metrics.segments import NormalRanges, Segments, Strain
from PhaseFlowCore.metrics.ventricles import MEASUREMENTS, Curves, volume_measurements, with_indexed
from PhaseFlowCore.options import Options
from PhaseFlowCore.results import writers
from PhaseFlowCore.results.origins import origin_of
from PhaseFlowCore.results.result import RESULT_TYPES
from PhaseFlowCore.results.summary import warning_keys
from PhaseFlowCore.storage.files import fingerprint_of
from PhaseFlowCore.study.record import Record
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV

NORMAL = NormalRanges(np.tile([[-30.0], [-10.0]], 16), np.full(16, 20.0))


@cache
def small_beat(frames=5, size=(48, 40, 5), spacing=(3.0, 3.5, 18.0)):
    return make_phantom_cine(frames=frames, size=size, spacing=spacing)


def known_result(job="synthesize", cells=(), *, beat=None, notices=(), synthetic_input=False, summary=None, **options):
    """Return the phantom's own beat as `job` would give it.

    `cells` are pairs of a (slice, frame) index and the record's fields there. `summary` replaces keys of the summary.
    """
    beat, options = beat or small_beat(), Options(**options)
    cine, labels, ed = beat.cine.voxels, beat.labels, beat.cine.frame(0)
    slices, frames = cine.shape[2:]
    record = _record(job, slices, frames, cells, synthetic_input)
    lv, rv, myocardium = ((labels == label).sum((0, 1, 2)) * ed.voxel_volume_ml for label in (LV, RV, MYOCARDIUM))
    es, rate = int(lv.argmin()), options.heart_rate or 60.0
    times = np.arange(frames) / frames * 60 / rate
    curves = Curves("ml", times, linear_phase(frames), lv, rv, myocardium, is_timed=job != "measure" or frames > 2)

    course = (lv[0] - lv)[:, None] / (lv[0] - lv[es])
    strain = Strain(-(15 + np.arange(17) / 4) * course, (40 + np.arange(17.0)) * course)
    at_es = strain.circumferential[es, 1:]
    peak_ms = np.full(16, 1000 * times[es] if curves.is_timed else np.nan)
    segments = Segments(np.full(16, 8.0), np.full(16, 50.0), at_es.copy(), strain.radial[es, 1:], peak_ms, at_es.copy())
    values = volume_measurements(lv[[0, es]], rv[[0, es]], myocardium[0], "ml")
    values |= {"global_circumferential_strain_percent": -15, "global_radial_strain_percent": 40}
    values = with_indexed(values, surface := 2.0 if options.height else None)
    sources = {key: record.source([0] if "edv" in key or "mass" in key else [0, es]) for key in values}
    origin = origin_of(job, record)
    content = {
        **dict.fromkeys(key for key in MEASUREMENTS if "area" not in key),
        **dict.fromkeys(f"pathology{end}" for end in ("", "_source", "_probability", "_probabilities", "_note")),
        **values,
        **warning_keys(notices),
        **{"job": job, "synthetic": origin.is_synthetic, "input_synthetic": synthetic_input, "notice": origin.notice},
        **{"sources": sources, "measured_figures": {}, "ef_interval": None, "ef_source": sources["ef_percent"]},
        **{"frames": frames, "ed_frame": 0, "es_frame": es, "rv_ed_frame": 0, "rv_es_frame": es, "input_frame": None},
        **{"discarded": record.groups("excluded"), "suspect": record.groups("suspect"), "expected_ef_error": {}},
        **{"heart_rate_bpm": rate, "heart_rate_source": "user" if options.heart_rate else "assumed"},
        **{"body_surface_m2": surface, "orientation_source": "patient", "folded_fraction": 0.0},
        **{"model": {"name": "known", "fingerprint": "0"}, "version": "0", "device": "cpu", "device_reason": ""},
        "labels_source": "user" if record.is_edited.any() else "model",
        **{"appearance": None, "long_axis_prior": True},
        "options": options.record(job),
        **{"complete": {"filled": np.argwhere(~record.is_given).tolist()}, "measure": {"marked_segments": []}}.get(
            job, {}
        ),
        **(summary or {}),
    }
    still = DisplacementSequence(np.zeros((4, 4, slices, frames, 3), np.float32), ed.affine)
    # In the phantom, the first axis runs from the septum to the lateral wall, and the second towards the feet.
    axes = (ed.affine[:3, :3] / ed.spacing).T
    wall = Wall(np.zeros((slices, 3)), -axes[0], axes[1], np.arange(slices) * 3 // slices)
    segments = segments.compared_with(NORMAL) if job == "measure" else segments
    return RESULT_TYPES[job](
        cine, labels, still, curves, content, ed, record, wall, segments, strain, fingerprint_of(content), options.label
    )


def _record(job, slices, frames, cells, synthetic_input):
    record = Record(Record.empty(np.arange(slices), frames).cells, synthetic_input)
    record = record.updated(origin="acquired", input="input", input_frame=np.arange(frames), labels="model")
    if job == "synthesize":
        record = record.updated(np.arange(frames) > 0, origin="predicted", input="", input_frame=-1, labels="predicted")
    for index, fields in cells:
        (where := np.zeros(record.shape, bool))[index] = True
        record = record.updated(where, **fields)
    return record


def gap(job, excluded="absent"):
    """Return the record's fields for an image that `job` did not have."""
    return {"origin": "missing" if job == "measure" else "filled", "labels": "predicted", "excluded": excluded}


def without_drawing(monkeypatch):
    """For tests of the folder: each picture's file only holds the result's fingerprint."""
    for name in ("write_gif", "write_report", "write_thumbnail"):
        monkeypatch.setattr(writers, name, lambda path, film, *_: path.write_text(film.result.fingerprint))
