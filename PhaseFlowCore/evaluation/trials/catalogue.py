"""Every trial, by the group of figures that it belongs to. All need a spatial model."""

from PhaseFlowCore.evaluation.trials import gaps, measuring, simulation, stacks

TRIALS = {
    "stacks": (stacks.ED_AND_ES, stacks.ES_ALONE),
    "gaps": (gaps.EVERY_FOURTH, gaps.TWO_SLICES),
    "measure": (measuring.MEASURE,),
    "simulation": (simulation.DRAWN, simulation.WEAKENED),
}
