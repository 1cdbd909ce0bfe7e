"""The parts of the engine's result that no node holds, as plain values for a scene, and back."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from PhaseFlowCore.anatomy.wall import Wall
from PhaseFlowCore.imaging.stack import DisplacementSequence, Stack
from PhaseFlowCore.metrics.segments import Segments, Strain
from PhaseFlowCore.metrics.ventricles import Curves
from PhaseFlowCore.results.result import RESULT_TYPES
from PhaseFlowCore.results.result import Result as EngineResult
from PhaseFlowCore.study.record import Record
from PhaseFlowSlicerLib import Nodes

__all__ = ["EngineResult", "detailsOf", "outlineOf", "shownCurves"]

_PARTS = {"curves": Curves, "wall": Wall, "segments": Segments, "strain": Strain}
_OF_ED = ("affine", "heart_rate", "height_cm", "weight_kg", "synthetic")


def detailsOf(beat: EngineResult) -> dict[str, Any]:
    """Return the value of a browser's DETAILS_ATTRIBUTE."""
    return {
        **{name: (part := getattr(beat, name)) and vars(part) for name in _PARTS},
        "record": beat.record.fields(),
        "shape": beat.cine.shape,
        "ed": {name: getattr(beat.ed, name) for name in _OF_ED} | {"chosen_slice_axis": beat.ed.slice_axis},
        "fingerprint": beat.fingerprint,
    }


@lru_cache(maxsize=16)  # the views ask for it as they draw each frame
def outlineOf(summaryText: str, detailsText: str) -> EngineResult:
    """Return the engine's result from those two attributes, with blank images and no motion. Do not change it."""
    summary, details = Nodes.decoded(summaryText), Nodes.decoded(detailsText)
    blank = np.broadcast_to(np.uint8(0), details["shape"])
    return RESULT_TYPES[summary["job"]](
        cine=blank,
        labels=blank,
        displacement=DisplacementSequence(np.zeros((0, 0, 0, blank.shape[3], 3), np.float32), np.eye(4)),
        summary=summary,
        ed=Stack(blank[..., 0], **details["ed"]),
        record=Record.from_fields(details["record"], summary["input_synthetic"]),
        fingerprint=details["fingerprint"],
        **{name: details[name] and kind(**details[name]) for name, kind in _PARTS.items()},
    )


def shownCurves(beat: EngineResult) -> Curves:
    """Return the curves for the scene's tables and sequences.

    At an assumed heart rate they count frames. Slicer saves those nodes as files of their own, and any times in them
    would be read back as a patient's.
    """
    return replace(beat.curves, is_timed=beat.curves.is_timed and beat.summary["heart_rate_source"] != "assumed")
