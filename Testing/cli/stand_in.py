"""A result with a known answer, made from the phantom without the model."""

from dataclasses import asdict
from functools import cache

import numpy as np

from PhaseFlowCore.figures.curves import Curves
from PhaseFlowCore.imaging.phantom import make_phantom_cine
from PhaseFlowCore.imaging.stack import DisplacementSequence
from PhaseFlowCore.options import Options
from PhaseFlowCore.results.synthesis import Synthesis
from PhaseFlowCore.version import __version__
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV


@cache
def small_beat(frames=5, size=(48, 40, 5), spacing=(3.0, 3.5, 18.0)):
    return make_phantom_cine(frames=frames, size=size, spacing=spacing)


def known_result(beat=None, options=None, **summary):
    beat, options = beat or small_beat(), options or Options()
    cine, frames, rate = beat.cine, beat.cine.frame_count, options.heart_rate or 60.0
    lv, rv, wall = ((beat.labels == label).sum(axis=(0, 1, 2)) * cine.voxel_volume_ml for label in (LV, RV, MYOCARDIUM))
    ef, share = 100 * (1 - lv.min() / lv[0]), np.arange(frames) / frames
    band = lv[0] - np.outer([1.2, 0.7], lv[0] - lv)
    summary = {
        "synthetic": True,
        "edv_ml": lv[0],
        "esv_ml": lv.min(),
        "ef_percent": options.ef or ef,
        "ef_interval": [0.7 * ef, 1.2 * ef],
        "ef_source": "predicted",
        "es_frame": int(lv.argmin()),
        "frames": frames,
        "heart_rate_bpm": rate,
        "heart_rate_source": "assumed",
        "pathology": "NOR",
        "pathology_source": "predicted",
        "pathology_probability": 0.8,
        "folded_fraction": 0.0,
        "warnings": [],
        "options": asdict(options),
        "model": {"name": "stand-in", "fingerprint": "0"},
        "version": __version__,
        **summary,
    }
    curves = Curves("ml", share * 60 / rate, 2 * np.pi * share, lv, rv, wall, band, None)
    still = DisplacementSequence(np.zeros((4, 4, cine.voxels.shape[2], frames, 3), np.float32), cine.affine)
    return Synthesis(cine.voxels, beat.labels, still, curves, summary, cine.frame(0))
