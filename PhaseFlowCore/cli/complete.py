"""Mend each cine: keep every good image as it is, and make the missing and the bad ones.

One input writes into DIR. Several, or a CSV manifest, write into DIR/<name>/ and are listed in DIR/cohort.csv.
"""

from functools import partial

from PhaseFlowCore.cli.jobs import add_job_arguments, run_job

add_arguments, run = partial(add_job_arguments, "complete"), partial(run_job, "complete")
