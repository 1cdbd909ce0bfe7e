"""An experiment's YAML list, resolved into one whole recipe for each entry."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.model.schema import build, plain, read_yaml, require_positive
from PhaseFlowCore.training.settings import FIRST_RELEASE, Recipe, load_recipe, merged, stored_recipe, without_records

MethodName = Literal["phaseflow", "vae_decoder", "direct_registration", "convlstm", "cvae", "diffusion", "ddpm"]
_LISTS = Path(__file__).parent / "lists"
_RIVAL_WIDTHS = (48, 64, 80, 96)
_LIST_KEYS = ("entries", "model", "training", "rival_widths")
_ENTRY_KEYS = ("name", "title", "based_on", "method", "model", "training", "rival_widths")
# What the frozen stages and the split depend on.
_SHARED = {"model": ("locator", "segmenter", "vae"), "training": ("seed", "precision", "locator", "segmenter", "vae")}


@dataclass(frozen=True)
class Design:
    """Everything that decides what an entry learns."""

    method: MethodName
    rival_widths: tuple[int, ...]
    """The levels of ConvLSTM, the CVAE and the diffusion models, from half the view's resolution down."""
    recipe: Recipe

    def __post_init__(self) -> None:
        require_positive(self, "rival_widths")
        if len(self.rival_widths) < 3 or self.recipe.model.view.size % 2 ** len(self.rival_widths):
            raise InputError("The setting rival_widths needs 3 or more levels, each halving model.view.size evenly.")


@dataclass(frozen=True)
class Entry:
    name: str
    title: str
    based_on: str | None
    design: Design


@dataclass(frozen=True)
class Plan:
    shared: Recipe
    """The recipe of the frozen stages."""
    entries: tuple[Entry, ...]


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
    listed = read_yaml(lists / f"{preset}.yaml") | (without_records(read_yaml(path)) if path else {})
    lent = plain(stored_recipe(model)) if model else None
    start_recipe = plain(load_recipe(preset, first_release=first_release))
    try:
        _check_keys(listed, _LIST_KEYS)
        shared = plain(build(Recipe, merged(start_recipe, _recipe_changes(listed)), "config"))
        if lent:
            shared = merged(shared, _shared_part(lent))
        if minutes is not None:
            shared["training"]["motion"]["minutes"] = minutes
        start = {"method": "phaseflow", "rival_widths": listed.get("rival_widths", _RIVAL_WIDTHS), "recipe": shared}
        items = _items(listed["entries"])
        return Plan(build(Recipe, shared, "config"), tuple(_entry(name, items, start) for name in items))
    except InputError as error:
        raise InputError(f"{path}: {error}" if path else str(error)) from error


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


def _entry(name: str, items: dict[str, dict[str, Any]], start: dict[str, Any]) -> Entry:
    lineage = [name]
    while (parent := items[lineage[-1]]["based_on"]) is not None:
        if parent not in items or parent in lineage:
            raise InputError(f"The entry {lineage[-1]} is based on {parent}, which is no entry or leads back to it.")
        lineage.append(parent)
    content = start
    for item in (items[ancestor] for ancestor in reversed(lineage)):
        own = {key: item[key] for key in ("method", "rival_widths") if key in item}
        content = merged(content, own | {"recipe": _recipe_changes(item)})
    design = build(Design, content, name)
    if _common_part(plain(design.recipe)) != _common_part(start["recipe"]):
        raise InputError(
            f"The entry {name} changes the seed, the split, the budget, the scoring or a frozen stage, "
            "which all entries share; move that setting to the top of the file."
        )
    return Entry(name, str(items[name].get("title") or name), items[name]["based_on"], design)


def _recipe_changes(item: dict[str, Any]) -> dict[str, Any]:
    return {key: item[key] for key in _SHARED if key in item}


def _shared_part(recipe: dict[str, Any]) -> dict[str, Any]:
    return {section: {key: recipe[section][key] for key in keys} for section, keys in _SHARED.items()}


def _common_part(recipe: dict[str, Any]) -> list[Any]:
    budget = [recipe["training"]["motion"][key] for key in ("steps", "epochs", "minutes")]
    return [_shared_part(recipe), recipe["training"]["network_splits"], recipe["training"]["score_size"], budget]


def _check_keys(content: dict[str, Any], known: tuple[str, ...]) -> None:
    if unknown := [key for key in content if key not in known]:
        raise InputError(f"There is no setting {unknown[0]}; choose from {', '.join(known)}.")
