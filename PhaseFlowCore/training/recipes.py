"""The choice of the method, and how a preset or a stored model and a user's file become one recipe."""

from collections.abc import Mapping
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any, NamedTuple, get_type_hints

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.methods.folder import CONFIG_FILE, RECORD_KEYS, ModelFolder, checked_method, read_recipe
from PhaseFlowCore.model.settings import build, merged, plain, read_yaml
from PhaseFlowCore.training.paper.settings import PaperRecipe
from PhaseFlowCore.training.paper.stages import PAPER_STAGES
from PhaseFlowCore.training.run import Stage
from PhaseFlowCore.training.settings import Recipe
from PhaseFlowCore.training.spatial.settings import SpatialRecipe
from PhaseFlowCore.training.spatial.stages import SPATIAL_STAGES

_PRESET_FOLDER = Path(__file__).parent / "presets"


class _Method(NamedTuple):
    recipe: type[Recipe]
    stages: Mapping[str, Stage]
    presets: tuple[str, ...]
    """The first is the usual one."""


_METHODS = {
    "spatial": _Method(SpatialRecipe, SPATIAL_STAGES, ("standard",)),
    "paper": _Method(PaperRecipe, PAPER_STAGES, ("compact", "paper")),
}
_DEFAULT_METHOD = "spatial"


def stages_of(recipe: Recipe) -> dict[str, Stage]:
    """Return the stages that train such a model, by name and in the order in which they run."""
    return {name: _METHODS[recipe.model.method].stages[name] for name in recipe.model.stage_files}


def load_recipe(
    preset: str | None = None, overrides: Path | None = None, *, source: Path | None = None, begun: Path | None = None
) -> Recipe:
    """Return a preset with the changes in the user's file `overrides`.

    A run that has `begun` in a folder starts from its stored recipe instead, and one that fine-tunes `source` from that
    model's with a shorter schedule. The default preset is the usual one of the file's model.method, or else standard.
    """
    changes = read_recipe(overrides) if overrides else {}
    if begun:
        recipe = stored_recipe(begun)
        if preset and not source:
            _check_preset(preset, recipe, begun)
    elif source:
        recipe = stored_recipe(ModelFolder.whole(source).path)
        gentle = read_yaml(_PRESET_FOLDER / "fine-tuning.yaml")["training"]
        own = {stage: gentle[stage] for stage in gentle if stage in recipe.model.stage_files}
        recipe = changed_recipe(recipe, {"training": own})
    else:
        recipe = build_recipe(read_yaml(_PRESET_FOLDER / f"{preset or _method_in(changes).presets[0]}.yaml"))
    try:
        return changed_recipe(recipe, changes)
    except InputError as error:
        raise InputError(f"{overrides}: {error}") from error


def stored_recipe(folder: Path) -> Recipe:
    """Return what the model in `folder` was trained with."""
    return load_recipe(None, folder / CONFIG_FILE)


def build_recipe(content: Mapping[str, Any]) -> Recipe:
    """Check a whole recipe, as `plain` gives one, against the settings of the method that it names."""
    return build(_method_in(content).recipe, content, "config")


def changed_recipe(recipe: Recipe, changes: Mapping[str, Any]) -> Recipe:
    """Lay nested `changes` over a recipe. They may be a model folder's whole config.yaml, but of the same method."""
    changes = {key: value for key, value in changes.items() if key not in RECORD_KEYS}
    _check_method(recipe.model.method, changes)
    return build_recipe(merged(plain(recipe), changes))


def _method_in(content: Mapping[str, Any]) -> _Method:
    return _METHODS[checked_method(flattened(content).get("model.method", _DEFAULT_METHOD))]


def _check_preset(preset: str, stored: Recipe, folder: Path) -> None:
    own = _METHODS[stored.model.method].presets
    if preset not in own or stored.model.name in set(own) - {preset}:
        raise InputError(
            f"The run in {folder} was not begun with the preset {preset}; leave out --preset to resume it, "
            "or choose a new folder."
        )


def _check_method(method: str, changes: Mapping[str, Any]) -> None:
    """Refuse the settings of another method, and those that a file for release 0.2 could hold, with the way out."""
    given, own = flattened(changes), _setting_names(_METHODS[method].recipe)
    if gone := [name for name in given if name.endswith(".any_size")]:
        raise InputError(f"The setting {gone[0]} is gone, as every model now follows the heart's size; remove it.")
    for other, (recipe, _, presets) in _METHODS.items():
        if other == method:
            continue
        way_out = f"train a new model with --preset {' or '.join(presets)}"
        if given.get("model.method") == other:
            raise InputError(f"These settings are for the method {other}, and this model's is {method}; {way_out}.")
        if foreign := [name for name in given if name in _setting_names(recipe) - own]:
            raise InputError(
                f"The setting {foreign[0]} belongs to the method {other}, and this model's is {method}; "
                f"remove it, or {way_out}."
            )
        if "model.spatial" in given and given["model.spatial"] is None:
            raise InputError(f"The setting model.spatial no longer chooses the method; remove it, and {way_out}.")


def flattened(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return every group and setting by its dotted name."""
    flat = {f"{prefix}{key}": value for key, value in settings.items()}
    for name, value in list(flat.items()):
        if isinstance(value, dict):
            flat |= flattened(value, f"{name}.")
    return flat


def _setting_names(kind: Any, prefix: str = "") -> set[str]:
    hints = {f"{prefix}{name}": hint for name, hint in get_type_hints(kind).items()}
    return set(hints).union(*(_setting_names(hint, f"{name}.") for name, hint in hints.items() if is_dataclass(hint)))
