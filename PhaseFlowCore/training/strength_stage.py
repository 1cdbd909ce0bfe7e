"""Keep every heart's measures and EFs, and calibrate the interval on each of them left out in turn."""

from dataclasses import replace

import numpy as np

from PhaseFlowCore.model.folder import STAGE_FILES
from PhaseFlowCore.model.records import load_record, record_bytes
from PhaseFlowCore.model.strength import Strength, StrengthForecast
from PhaseFlowCore.training.observations import observations
from PhaseFlowCore.training.prior_stage import covering_tail
from PhaseFlowCore.training.run import Run


def fit_strength(measures: np.ndarray, efs: np.ndarray) -> Strength:
    """From (n, 2, m) measures at ED and ES, and (n, 2) LV and RV EFs in percent."""
    strength = Strength(measures, efs, np.zeros(1))
    below = [one.share_below(ef) for one, ef in zip(left_out_forecasts(strength), efs[:, 0], strict=True)]
    return replace(strength, interval_tail=np.array([covering_tail(np.array(below))]))


def left_out_forecasts(strength: Strength) -> list[StrengthForecast]:
    others = ~np.eye(len(strength.efs), dtype=bool)
    return [
        replace(strength, measures=strength.measures[rest], efs=strength.efs[rest]).forecast(own[0])
        for own, rest in zip(strength.measures, others, strict=True)
    ]


def train_strength(run: Run) -> bytes:
    """A site's hearts join those of the model that it fine-tunes."""
    if not run.strength_patients and (inherited := run.inherited("strength")):
        return inherited
    cases = observations(run, run.strength_patients)
    measures, efs = (np.array([case[name] for case in cases]) for name in ("measures", "efs"))
    if run.source:
        earlier = load_record(Strength, run.source / STAGE_FILES["strength"])
        measures, efs = np.concatenate([earlier.measures, measures]), np.concatenate([earlier.efs, efs])
    return record_bytes(fit_strength(measures, efs))
