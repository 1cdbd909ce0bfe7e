"""Make a heartbeat from each short-axis stack: at ED, at another phase, or with its ES.

One input writes into DIR. Several, or a CSV manifest, write into DIR/<name>/ and are listed in DIR/cohort.csv.
"""

from functools import partial

from PhaseFlowCore.cli.jobs import add_job_arguments, run_job

add_arguments, run = partial(add_job_arguments, "synthesize"), partial(run_job, "synthesize")
