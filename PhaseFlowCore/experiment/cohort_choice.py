"""Entries that learn from some of the cohorts alone."""

from dataclasses import replace

from PhaseFlowCore.cohorts.data import Data
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.experiment.plan import Entry, Plan

_FIRST = "first"
"""Stands for the first cohort of DATA, whatever its folder is called."""


def data_of(entry: Entry, data: Data) -> Data:
    if entry.design.cohorts is None:
        return data
    names = [cohort.name for cohort in data.cohorts]
    known = dict(zip([_FIRST], names, strict=False)) | {name: name for name in names}
    if unknown := [name for name in entry.design.cohorts if name not in known]:
        raise InputError(
            f"The entry {entry.name} names the cohort {unknown[0]}, which is no folder of patients in DATA; "
            f"choose from {', '.join(known)}."
        )
    chosen = {known[name] for name in entry.design.cohorts}
    return replace(data, cohorts=tuple(cohort for cohort in data.cohorts if cohort.name in chosen))


def without_repeats(plan: Plan, data: Data) -> Plan:
    """Without the entries that, on these cohorts, would only be an earlier one again."""
    earlier, entries = set(), []
    for entry in plan.entries:
        work = replace(entry.design, cohorts=tuple(cohort.name for cohort in data_of(entry, data).cohorts))
        if entry.design.cohorts and work in earlier:
            print(f"{entry.name}: left out, as on these cohorts it would repeat an earlier entry")
        else:
            entries.append(entry)
        earlier.add(work)
    return replace(plan, entries=tuple(entries))
