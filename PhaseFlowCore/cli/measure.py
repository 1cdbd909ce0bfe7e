"""Label, track and measure each real cine, or ED with ES. Nothing is invented.

One input writes into DIR. Several, or a CSV manifest, write into DIR/<name>/ and are listed in DIR/cohort.csv.
"""

from functools import partial

from PhaseFlowCore.cli.jobs import add_job_arguments, run_job

add_arguments, run = partial(add_job_arguments, "measure"), partial(run_job, "measure")
