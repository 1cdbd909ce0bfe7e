"""A result with a known answer, made from the phantom without the model."""

from functools import cache

import numpy as np

from PhaseFlowCore.engine.preparation import Prepared
from PhaseFlowCore.engine.summarising import make_curves, summarise
from PhaseFlowCore.figures.summary import Provenance, Summary
from PhaseFlowCore.heart.anatomy import Anatomy
from PhaseFlowCore.heart.anchor import Anchor
from PhaseFlowCore.heart.layout import Layout
from PhaseFlowCore.heart.volumes import curve_ejection_fraction
from PhaseFlowCore.imaging.phantom import make_phantom_cine
from PhaseFlowCore.imaging.stack import DisplacementSequence
from PhaseFlowCore.model.phase import linear_phase
from PhaseFlowCore.motion.beat import Beat
from PhaseFlowCore.motion.method import Frames
from PhaseFlowCore.options import Options
from PhaseFlowCore.results.synthesis import Synthesis
from PhaseFlowCore.version import __version__
from PhaseFlowCore.vocabulary import LABEL_COUNT, LV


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
    prepared = Prepared(Anchor(ed, layout, layout.planes(ed.voxels), anatomy), None, None, None, [])

    counts = np.array([(labels == label).sum(axis=(0, 1, 2)) for label in range(LABEL_COUNT)])
    ef, phases = curve_ejection_fraction(counts[LV]), linear_phase(count)
    chosen = Beat(np.array([0.8, 0.2, 0, 0, 0]), ef, ef, "predicted", (0.7 * ef, 1.2 * ef), phases, None)
    still = DisplacementSequence(np.zeros((4, 4, cine.voxels.shape[2], count, 3), np.float32), cine.affine)
    frames = Frames(cine.voxels, labels, still, counts, phases, 0.0)
    model = {"name": "stand-in", "fingerprint": "0"}
    provenance = Provenance(model=model, version=__version__, device="cpu", device_reason="No GPU was found.")

    curves = make_curves(prepared, options, chosen, frames)
    summary = summarise(prepared, options, chosen, frames, curves, provenance)
    if missing := Summary.__required_keys__ - summary.keys():
        raise KeyError(f"The stand-in's summary lacks {missing}")
    as_asked = {"ef_percent": options.ef, "warnings": []} if options.ef else {}
    return Synthesis(cine.voxels, labels, still, curves, summary | as_asked | changes, ed)
