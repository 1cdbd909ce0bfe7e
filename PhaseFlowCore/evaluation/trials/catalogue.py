"""Every trial, by the group of figures that it belongs to. All need a spatial model."""

from PhaseFlowCore.evaluation.trials import gaps, measuring, simulation, spoiled, stacks

TRIALS = {
    "stacks": (stacks.ED_AND_ES, stacks.ES_ALONE),
    "gaps": (gaps.EVERY_FOURTH, gaps.TWO_SLICES),
    "spoiled": (spoiled.ARRHYTHMIA, spoiled.SHIFT, spoiled.CLEAN),
    "measure": (measuring.MEASURE,),
    "simulation": (simulation.DRAWN, simulation.WEAKENED),
}
