"""An experiment's YAML list, resolved into one whole recipe for each entry."""

import re
from functools import reduce
from pathlib import Path
from typing import Any

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.experiment.plan import Design, Entry, Plan
from PhaseFlowCore.model.config import ModelConfig
from PhaseFlowCore.model.folder import ModelFolder
from PhaseFlowCore.model.schema import build, plain, read_yaml
from PhaseFlowCore.training.settings import (
    FIRST_RELEASE,
    STANDARD,
    Recipe,
    default_preset,
    load_recipe,
    merged,
    stored_recipe,
    without_records,
)

_LISTS = Path(__file__).parent / "lists"
_SLICEWISE = "compact"
_RIVAL_WIDTHS = (48, 64, 80, 96)
_LIST_KEYS = ("entries", "model", "training", "rival_widths")
_ENTRY_KEYS = ("name", "title", "based_on", "method", "model", "training", "rival_widths", "cohorts")
# What the frozen stages and the split depend on.
_SHARED = {"model": ("locator", "segmenter", "vae"), "training": ("seed", "precision", "locator", "segmenter", "vae")}


def chosen_preset(path: Path | None, begun: ModelConfig | None, model: Path | None) -> str:
    """As for `train`. A spatial `model` lends its segmenter to any list, so it leaves the choice to the user's file."""
    lent = ModelFolder.read(model).config if model else None
    return default_preset(path, begun, None if lent and lent.spatial else lent)


def load_plan(
    preset: str,
    path: Path | None,
    *,
    model: Path | None = None,
    minutes: float | None = None,
    first_release: bool = False,
) -> Plan:
    """`model` lends its frozen stages, and with them its seed. `minutes` is the budget of every entry.

    `first_release` takes the presets and their lists as 0.1 had them.
    """
    lists = _LISTS / FIRST_RELEASE if first_release else _LISTS
    preset = _SLICEWISE if first_release and preset == STANDARD else preset
    listed = read_yaml(lists / f"{preset}.yaml") | (without_records(read_yaml(path)) if path else {})
    lent = plain(stored_recipe(model)) if model else None
    start_recipe = plain(load_recipe(preset, first_release=first_release))
    try:
        _check_keys(listed, _LIST_KEYS)
        shared = plain(build(Recipe, merged(start_recipe, _recipe_changes(listed)), "config"))
        if lent:
            shared = merged(shared, _shared_part(lent, without="vae" if lent["model"]["spatial"] else None))
        if minutes is not None:
            shared["training"]["motion"]["minutes"] = minutes
        start = {"method": "phaseflow", "rival_widths": listed.get("rival_widths", _RIVAL_WIDTHS), "recipe": shared}
        slicewise = _slicewise(shared, listed) if shared["model"]["spatial"] else shared
        items = _items(listed["entries"])
        return Plan(build(Recipe, shared, "config"), tuple(_entry(name, items, start, slicewise) for name in items))
    except InputError as error:
        raise InputError(f"{path}: {error}" if path else str(error)) from error


def _slicewise(shared: dict[str, Any], listed: dict[str, Any]) -> dict[str, Any]:
    """What slicewise entries start from where the rest are spatial, whose losses and batch would not suit them."""
    own = merged(plain(load_recipe(_SLICEWISE)), _recipe_changes(listed))
    return merged(merged(own, _common_part(shared)), {"model": {"spatial": None}})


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


def _entry(name: str, items: dict[str, dict[str, Any]], start: dict[str, Any], slicewise: dict[str, Any]) -> Entry:
    lineage = [name]
    while (parent := items[lineage[-1]]["based_on"]) is not None:
        if parent not in items or parent in lineage:
            raise InputError(f"The entry {lineage[-1]} is based on {parent}, which is no entry or leads back to it.")
        lineage.append(parent)
    changes = [
        {key: item[key] for key in ("method", "rival_widths", "cohorts") if key in item}
        | {"recipe": _recipe_changes(item)}
        for item in (items[ancestor] for ancestor in reversed(lineage))
    ]
    content = reduce(merged, changes, start)
    model = content["recipe"]["model"]
    if content["method"] != "phaseflow" or (isinstance(model, dict) and not model.get("spatial")):
        content = reduce(merged, changes, start | {"recipe": slicewise})
    design = build(Design, content, name)
    if _common_part(plain(design.recipe)) != _common_part(start["recipe"]):
        raise InputError(
            f"The entry {name} changes the seed, the split, the budget, the scoring or a frozen stage, "
            "which all entries share; move that setting to the top of the file."
        )
    return Entry(name, str(items[name].get("title") or name), items[name]["based_on"], design)


def _recipe_changes(item: dict[str, Any]) -> dict[str, Any]:
    return {key: item[key] for key in _SHARED if key in item}


def _shared_part(recipe: dict[str, Any], without: str | None = None) -> dict[str, Any]:
    return {section: {key: recipe[section][key] for key in keys if key != without} for section, keys in _SHARED.items()}


def _common_part(recipe: dict[str, Any]) -> dict[str, Any]:
    training = {key: recipe["training"][key] for key in ("network_splits", "score_size")}
    budget = {key: recipe["training"]["motion"][key] for key in ("steps", "epochs", "minutes")}
    return merged(_shared_part(recipe), {"training": training | {"motion": budget}})


def _check_keys(content: dict[str, Any], known: tuple[str, ...]) -> None:
    if unknown := [key for key in content if key not in known]:
        raise InputError(f"There is no setting {unknown[0]}; choose from {', '.join(known)}.")
