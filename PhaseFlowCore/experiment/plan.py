"""What an experiment trains: its YAML list, resolved into one whole recipe for each entry."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path
from typing import Any

from PhaseFlowCore.cohorts.data import Data
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.experiment.rivals.designs import BASE_PRESETS, OURS, RIVALS_BASE, UNCALIBRATED, Design, build_design
from PhaseFlowCore.methods.folder import RECORD_KEYS, ModelFolder, checked_method, read_recipe
from PhaseFlowCore.methods.spatial.config import AppearanceConfig
from PhaseFlowCore.model.settings import merged, plain, read_yaml
from PhaseFlowCore.storage.files import fingerprint_of
from PhaseFlowCore.training.recipes import changed_recipe, flattened, load_recipe, stored_recipe
from PhaseFlowCore.training.settings import Recipe

Settings = dict[str, Any]

_LISTS = Path(__file__).parent / "lists"
_RIVAL_WIDTHS = (48, 64, 80, 96)
_SECTIONS, _CHOICES = ("model", "training"), ("method", "rival_widths", "cohorts")
_LIST_KEYS = ("entries", *_SECTIONS, "rival_widths")
_ENTRY_KEYS = ("name", "title", "based_on", *_SECTIONS, *_CHOICES)
# What a model's frozen stages and its split depend on.
_LENT = (
    *(f"{section}.{stage}" for section in _SECTIONS for stage in ("locator", "segmenter", "vae")),
    *("training.seed", "training.precision"),
)
APPEARANCE = ("model.appearance", "training.appearance")
"""The settings of the appearance network. It is frozen too, though an entry may go without it."""
_BUDGET = ("steps", "epochs", "minutes")
_SHARED = (
    *_LENT,
    *("training.network_splits", "training.score_size", "training.appearance"),
    *(f"training.motion.{name}" for name in _BUDGET),
)
# In an entry's cohorts, this stands for the first cohort of DATA, whatever its folder is called.
_FIRST = "first"


@dataclass(frozen=True)
class Entry:
    """One method or ablation."""

    name: str
    title: str
    based_on: str | None
    design: Design


@dataclass(frozen=True)
class Plan:
    """The entries of an experiment, and the recipe of the stages that they share."""

    preset: str
    settings: str | None
    """A hash of the user's file, if that is known."""
    shared: Recipe
    entries: tuple[Entry, ...]
    is_lent: bool
    """A model has lent the frozen stages, with their settings."""
    later: Recipe | None = None
    """What entries of the other method start from. Its further stages are trained once an entry needs them."""


def load_plan(
    preset: str | None,
    path: Path | None,
    *,
    model: Path | None = None,
    minutes: float | None = None,
    begun: Plan | None = None,
) -> Plan:
    """Resolve a preset's list, with the user's file at `path` laid over it.

    `model` lends its frozen stages, and with them its seed. `minutes` is the budget of every entry. An experiment that
    has `begun` starts from its own recipe and list, since the presets may have changed.
    """
    own = {key: value for key, value in read_recipe(path).items() if key not in RECORD_KEYS} if path else {}
    begun = begun if begun and preset in (None, begun.preset) else None
    lender = stored_recipe(ModelFolder.read(model).path) if model else None
    if model and lender and appearance_in(lender) and not ModelFolder.read(model).has("appearance"):
        lender = changed_recipe(lender, {"model": {"appearance": None}})  # its training has not come that far
    lender = lender or (begun.shared if begun and begun.is_lent else None)
    try:
        _check_keys(own, _LIST_KEYS)
        top = _recipe_changes(own)
        method = _method_in(top) or (lender.model.method if lender else next(iter(BASE_PRESETS)))
        preset = preset or (begun.preset if begun else BASE_PRESETS[method])
        listed = read_yaml(_LISTS / f"{preset}.yaml") | own
        starts = _starts(begun.shared if begun else load_recipe(preset), top, lender, minutes)
        items, widths = _items(listed["entries"]), listed.get("rival_widths", _RIVAL_WIDTHS)
        entries = tuple(_entry(name, items, starts, widths) for name in items)
        shared, later = starts
        if all(entry.design.recipe.model.method == shared.model.method for entry in entries):
            changed_recipe(shared, top)  # refuses a setting that no entry would use
    except InputError as error:
        raise InputError(f"{path}: {error}" if path else str(error)) from error
    settings = fingerprint_of(own)
    if begun and "entries" not in own and begun.shared == shared and begun.settings in (None, settings):
        entries = begun.entries
    return Plan(preset, settings, shared, entries, bool(lender), later)


def _starts(recipe: Recipe, top: Settings, lender: Recipe | None, minutes: float | None) -> tuple[Recipe, Recipe]:
    """Return what the entries of the recipe's method start from, and what those of the other method do."""
    [other] = (load_recipe(preset) for method, preset in BASE_PRESETS.items() if method != recipe.model.method)
    changes = merged(top, picked(lender, _LENT) if lender else {})
    changes = merged(changes, {"training": {"motion": {"minutes": minutes}}} if minutes else {})
    shared = changed_recipe(recipe, _suited(merged(changes, UNCALIBRATED), recipe, other))
    common = merged(merged(changes, UNCALIBRATED), picked(shared, _SHARED))
    later = changed_recipe(other, _suited(merged(common, {"model": {"method": other.model.method}}), other, recipe))
    return _with_appearance(shared, changes, lender), _with_appearance(later, changes, None)


def _with_appearance(recipe: Recipe, changes: Settings, lender: Recipe | None) -> Recipe:
    """Give the appearance network the lender's settings, or else the entries' budget unless it has its own."""
    given = flattened(changes)
    if appearance_in(recipe) and lender and appearance_in(lender):
        return changed_recipe(recipe, picked(lender, APPEARANCE))
    if not appearance_in(recipe) or any(f"training.appearance.{name}" in given for name in _BUDGET):
        return recipe
    budget = {name: given[key] for name in _BUDGET if (key := f"training.motion.{name}") in given}
    return changed_recipe(recipe, {"training": {"appearance": budget}})


def appearance_in(recipe: Recipe) -> AppearanceConfig | None:
    """Return the sizes of a recipe's appearance network, or None if it only warps."""
    return getattr(recipe.model, "appearance", None)


def _suited(changes: Settings, recipe: Recipe, other: Recipe) -> Settings:
    """Leave out the changes to settings that only the `other` recipe has."""

    def kept(given: Any, own: Any, foreign: Any) -> Any:
        if not all(isinstance(group, dict) for group in (given, own, foreign)):
            return given
        names = (name for name in given if name in own or name not in foreign)
        return {name: kept(given[name], own.get(name), foreign.get(name)) for name in names}

    return kept(changes, plain(recipe), plain(other))


def picked(recipe: Recipe, names: tuple[str, ...]) -> Settings:
    """Return those of the dotted `names` that a recipe has, as nested settings."""

    def within(group: Mapping[str, Any], prefix: str) -> Settings:
        return {
            key: value if prefix + key in names else within(value, f"{prefix}{key}.")
            for key, value in group.items()
            if any(f"{name}.".startswith(f"{prefix}{key}.") for name in names)
        }

    return within(plain(recipe), "")


def _items(entries: Any) -> dict[str, dict[str, Any]]:
    if not (isinstance(entries, list) and entries and all(isinstance(item, dict) for item in entries)):
        raise InputError("The setting entries must be a list whose items begin as `- name: ours`.")
    items: dict[str, dict[str, Any]] = {}
    for item in entries:
        _check_keys(item, _ENTRY_KEYS)
        if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,59}", name := str(item.get("name") or ""), re.ASCII):
            raise InputError(f"An entry's name becomes a folder, so give letters, digits, _ and - only, not {name!r}.")
        if name.lower() in map(str.lower, items):
            raise InputError(f"Two entries are named {name}; rename one.")
        items[name] = item | {"based_on": None if item.get("based_on") is None else str(item["based_on"])}
    return items


def _entry(name: str, items: dict[str, Settings], starts: tuple[Recipe, Recipe], widths: Any) -> Entry:
    lineage = [name]
    while (parent := items[lineage[0]]["based_on"]) is not None:
        if parent not in items or parent in lineage:
            raise InputError(f"The entry {lineage[0]} is based on {parent}, which is no entry or leads back to it.")
        lineage.insert(0, parent)
    choices = {"method": OURS, "rival_widths": widths}
    choices |= {key: items[ancestor][key] for ancestor in lineage for key in _CHOICES if key in items[ancestor]}
    *inherited, own = (_recipe_changes(items[ancestor]) for ancestor in lineage)
    changes: Settings = reduce(merged, inherited, {})
    method = _method_in(own) or (RIVALS_BASE if choices["method"] != OURS else _method_in(changes))
    start, other = starts[::-1] if method == starts[1].model.method else starts
    changes = merged(_suited(changes, start, other), {"model": {"method": start.model.method}})
    design = build_design(choices, changed_recipe(start, merged(changes, own)), name)
    has_own_appearance = appearance_in(design.recipe) not in (None, appearance_in(start))
    if has_own_appearance or picked(design.recipe, _SHARED) != picked(start, _SHARED):
        raise InputError(
            f"The entry {name} changes the seed, the split, the budget, the scoring or a frozen stage, "
            "which all entries share; move that setting to the top of the file."
        )
    return Entry(name, str(items[name].get("title") or name), items[name]["based_on"], design)


def _recipe_changes(item: Settings) -> Settings:
    changes = {key: item[key] for key in _SECTIONS if key in item}
    # A list that an experiment of release 0.2 was begun with says `spatial: null` for the paper's method.
    if isinstance(model := changes.get("model"), dict) and model.get("spatial", {}) is None:
        changes["model"] = {key: value for key, value in model.items() if key != "spatial"} | {"method": RIVALS_BASE}
    return changes


def _method_in(changes: Settings) -> str | None:
    method = changes["model"].get("method") if isinstance(changes.get("model"), dict) else None
    return None if method is None else checked_method(method)


def _check_keys(content: dict[str, Any], known: tuple[str, ...]) -> None:
    if unknown := [key for key in content if key not in known]:
        raise InputError(f"There is no setting {unknown[0]}; choose from {', '.join(known)}.")


def data_of(entry: Entry, data: Data) -> Data:
    """Return the cohorts that an entry's motion and priors learn from."""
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
    """Leave out the entries that, on these cohorts, would only repeat an earlier one."""
    earlier, entries = set(), []
    for entry in plan.entries:
        work = replace(entry.design, cohorts=tuple(cohort.name for cohort in data_of(entry, data).cohorts))
        if entry.design.cohorts and work in earlier:
            print(f"{entry.name}: left out, as on these cohorts it would repeat an earlier entry")
        else:
            entries.append(entry)
        earlier.add(work)
    return replace(plan, entries=tuple(entries))
