"""Whether drawn beats differ, region by region, as real hearts differ from the likeliest beat."""

import numpy as np

from PhaseFlowCore.evaluation.controls import true_efs
from PhaseFlowCore.evaluation.scoring import Scores
from PhaseFlowCore.evaluation.subjects import Given
from PhaseFlowCore.heart.sectors import sector_shares
from PhaseFlowCore.heart.study import Study

SEEDS = 12


def score_seeds(given: Given, cycle: Study, pathology: str) -> Scores:
    """With the true EFs given. The experts' ED labels lay out the sectors, for the truth and the draws alike."""
    options = {"frames": 2, "pathology": pathology, **true_efs(given, cycle)}

    def shares(seed: int | None) -> np.ndarray:
        labels = cycle.layout.to_table(given.run("synthesize", seed=seed, **options).labels)
        # Over the beat's own ED cavity, so that the segmenter's error does not count as motion.
        at_ed, at_es = (sector_shares(cycle.anatomy, labels[:, frame]) for frame in (0, 1))
        return at_es / np.where(at_ed > 0, at_ed, np.nan)

    truth = sector_shares(cycle.anatomy, cycle.labels[:, cycle.es])
    return score_ensemble(truth, shares(None), np.array([shares(seed) for seed in range(SEEDS)]))


def score_ensemble(truth: np.ndarray, plain: np.ndarray, draws: np.ndarray) -> Scores:
    """Of (sectors,) shares and (n, sectors) `draws`, over the sectors that all have.

    The plain estimator of the CRPS scores these n draws, and the fair one, without bias, the law that they come from.
    """
    if not (known := np.isfinite(truth + plain + draws.sum(0))).any():
        return {}
    truth, plain, draws, count = truth[known], plain[known], draws[:, known], len(draws)
    error, apart = np.abs(draws - truth).mean(), np.abs(draws[:, None] - draws).mean()
    scores = {
        "seeds_span": np.mean((draws.min(0) <= truth) & (truth <= draws.max(0))),
        "seeds_sd": draws.std(0, ddof=1).mean(),
        "sector_error": np.abs(plain - truth).mean(),
        "seeds_crps": error - apart / 2 * count / (count - 1),
        "seeds_plain_crps": error - apart / 2,
    }
    return {name: float(value) for name, value in scores.items()}
