"""A result with a known answer, made from the phantom without the model's networks."""

from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import numpy as np

from PhaseFlowCore.engine.preparation import Prepared
from PhaseFlowCore.engine.synthesizing import synthesize
from PhaseFlowCore.figures.function import sources_of
from PhaseFlowCore.figures.summary import Provenance, Summary
from PhaseFlowCore.heart.anatomy import Anatomy
from PhaseFlowCore.heart.anchor import Anchor
from PhaseFlowCore.heart.layout import Layout
from PhaseFlowCore.heart.orientation import orient
from PhaseFlowCore.imaging.phantom import make_phantom_cine
from PhaseFlowCore.imaging.stack import DisplacementSequence
from PhaseFlowCore.model.loaded import Model
from PhaseFlowCore.model.phase import linear_phase
from PhaseFlowCore.motion.method import Frames
from PhaseFlowCore.options import Options
from PhaseFlowCore.results import writers
from PhaseFlowCore.version import __version__
from PhaseFlowCore.vocabulary import LABEL_COUNT, NOTICES, quietly


@cache
def small_beat(frames=5, size=(48, 40, 5), spacing=(3.0, 3.5, 18.0)):
    return make_phantom_cine(frames=frames, size=size, spacing=spacing)


def known_result(beat=None, options=None, **changes):
    """The phantom's own beat, through the engine's summarising. `changes` replace keys of the summary."""
    if unknown := changes.keys() - Summary.__annotations__.keys():
        raise KeyError(f"A summary has no {unknown}")
    phantom, options = beat or small_beat(), options or Options()
    cine, labels, count = phantom.cine, phantom.labels, phantom.cine.frame_count
    layout = Layout.of(ed := cine.frame(0))
    anatomy = Anatomy(layout.to_slices(labels[..., 0]), layout.grid, layout.gap_mm)
    anchor = Anchor(ed, layout, layout.planes(ed.voxels), anatomy)
    counts = np.array([(labels == label).sum(axis=(0, 1, 2)) for label in range(LABEL_COUNT)])
    still = DisplacementSequence(np.zeros((4, 4, cine.voxels.shape[2], count, 3), np.float32), cine.affine)
    frames = Frames(cine.voxels, labels, still, counts, linear_phase(count), 0.0)
    animator = SimpleNamespace(frames=lambda *_: frames)
    prepared = Prepared(ed, anchor, animator, orient(anchor), True, None, None, None, [])
    model = {"name": "stand-in", "fingerprint": "0"}
    provenance = Provenance(model=model, version=__version__, device="cpu", device_reason="No GPU was found.")

    plain = Options(frames=count, heart_rate=options.heart_rate)
    result = synthesize(_priors(), prepared, plain, provenance, quietly)
    summary = result.summary | {"options": options.record(), "warnings": [], "warning_codes": []}
    if missing := Summary.__required_keys__ - summary.keys():
        raise KeyError(f"The stand-in's summary lacks {missing}")
    as_asked = {"ef_percent": options.ef, "ef_source": "user", "ef_interval": None} if options.ef else {}
    return replace(result, summary=summary | as_asked | changes)


def known_cine(job, gaps=(), beat=None, options=None, **changes):
    """The phantom's beat as `complete` or `measure` would give it. `gaps` are (slice, frame) pairs."""
    result = known_result(beat, options)
    acquired = np.ones(result.acquired.shape, bool)
    for gap in gaps:
        acquired[gap] = False
    figures = {name: result.summary[name] for name in result.summary["sources"]}
    sources, is_made = sources_of(figures, acquired, 0, result.summary["es_frame"]), job == "complete" and bool(gaps)
    summary = result.summary | dict.fromkeys(key for key in result.summary if key.startswith("pathology"))
    summary |= {"job": job, "synthetic": is_made, "notice": NOTICES["complete" if is_made else "measure"]}
    summary |= {"sources": sources, "ef_source": sources["ef_percent"], "ef_interval": None, "ed_frame": 0}
    summary |= {"filled": np.argwhere(~acquired).tolist()} if job == "complete" else {}
    expected = np.tile([[-5.0], [5.0]], 16) if job == "measure" else None
    curves = replace(result.curves, lv_band=None)
    return replace(
        result, summary=summary | changes, acquired=acquired, curves=curves, expected=expected, source_frames=None
    )


def without_drawing(monkeypatch):
    """For tests of the folder. Each picture's file holds the result's EF."""
    for name in ("write_gif", "write_report"):
        monkeypatch.setattr(
            writers, name, lambda path, film, *_: path.write_text(str(film.result.summary["ef_percent"]))
        )


@cache
def _priors():
    return Model.load(None, "cpu")
