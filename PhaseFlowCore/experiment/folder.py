"""An experiment's folder: plan.json, the frozen stages in shared/, and a folder for each entry in entries/."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PhaseFlowCore.cohorts.curves import digest_of
from PhaseFlowCore.cohorts.data import Data
from PhaseFlowCore.cohorts.splits import DEVELOPMENT, SEEN_FILE, count_seen
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.experiment.plan import APPEARANCE, Entry, Plan, appearance_in, picked
from PhaseFlowCore.experiment.rivals.designs import BASE_PRESETS, OURS, Design, build_design
from PhaseFlowCore.methods.config import STAGE_FILES
from PhaseFlowCore.methods.folder import CONFIG_FILE, migrated_recipe
from PhaseFlowCore.model.settings import plain
from PhaseFlowCore.storage.files import read_json, write_json
from PhaseFlowCore.storage.folders import FolderKind
from PhaseFlowCore.training.recipes import build_recipe, changed_recipe, load_recipe, stored_recipe
from PhaseFlowCore.training.settings import Recipe

FORMAT_VERSION = 3
DESIGN_FILE, EFFORT_FILE, _PLAN_FILE = "design.json", "effort.json", "plan.json"

_KIND = FolderKind("an experiment", lambda folder, _: (folder / _PLAN_FILE).is_file())
# What the stages in shared/ depend on.
_FROZEN = (
    *(f"model.{name}" for name in ("method", "locator", "segmenter", "vae", "view", "phase", "pooled_priors")),
    *(f"training.{name}" for name in ("seed", "network_splits", "locator", "segmenter", "vae")),
    *("training.template_splits", "training.template_curves"),
)


@dataclass(frozen=True)
class ExperimentFolder:
    """Where an experiment keeps its work. Several processes may use one at once."""

    path: Path

    @property
    def shared(self) -> Path:
        """Return the folder of the frozen stages."""
        return self.path / "shared"

    @property
    def later(self) -> Path:
        """Return the folder of the frozen stages that only entries of the other method need."""
        return self.shared / "later"

    @property
    def appearance(self) -> Path:
        """Return the file of the appearance network that the spatial entries share."""
        return self.shared / STAGE_FILES["appearance"]

    def of(self, entry: Entry) -> Path:
        """Return an entry's folder. For the method `phaseflow`, it is a model folder that every command takes."""
        return self.path / "entries" / entry.name

    def weights(self, entry: Entry) -> Path:
        """Return the file of an entry's own network."""
        return self.of(entry) / (STAGE_FILES["motion"] if entry.design.method == OURS else "rival.safetensors")

    def effort(self, entry: Entry) -> dict[str, int] | None:
        """Return the number of `steps` and of `parameters`. They are written once the entry's network is trained."""
        with suppress(ValueError, LookupError, TypeError):
            effort = read_json(self.of(entry) / EFFORT_FILE) or {}
            return {key: int(effort[key]) for key in ("steps", "parameters")}
        return None

    def has_network(self, entry: Entry) -> bool:
        """Return whether an entry's own network has been trained."""
        return self.effort(entry) is not None and self.weights(entry).is_file()

    def finished(self, entry: Entry) -> bool:
        """Return whether an entry has its own network and, if it uses one, the appearance network."""
        is_waiting = appearance_in(entry.design.recipe) and not (self.of(entry) / self.appearance.name).is_file()
        return self.has_network(entry) and not is_waiting

    def plan(self) -> Plan | None:
        """Return the plan that the experiment was last run with, or None if the folder holds no experiment."""
        return self._read()[0] if (self.path / _PLAN_FILE).is_file() else None

    def adopt(self, plan: Plan, data: Data, lent: str | None) -> None:
        """Record `plan`, unless the work that lies here was done to another. Entries may be added, dropped or retitled.

        `lent` is a hash of the frozen stages that a model lends. Once they are here, that model may be left out.
        """
        sources: dict[str, Any] = {"patients": _contents(data), "frozen_stages": lent}
        with _KIND.claimed(self.path):
            earlier, begun_with = self._read() if self.shared.exists() else (None, {})
            sources["frozen_stages"] = lent or begun_with.get("frozen_stages")
            if "rhythm" in plan.shared.model.stage_files and not sources["frozen_stages"]:
                sources["curves"] = [digest_of(curve) for curve in data.curves(*DEVELOPMENT)]
            if earlier:
                if begun_with["patients"] is None and self._has_learned_from(data, plan):
                    begun_with["patients"] = sources["patients"]
                if sources != begun_with or not self._agree(plan, earlier, _FROZEN):
                    raise InputError(
                        f"The experiment in {self.path} was begun with other patients, images, labels or frozen "
                        "stages; give the same data and settings, and the same --model or none, or choose a new folder."
                    )
                if self.appearance.exists() and not self._agree(plan, earlier, APPEARANCE):
                    raise InputError(
                        f"The appearance network in {self.shared} has other settings or another budget; "
                        "give the same ones, or choose a new folder."
                    )
            for entry in plan.entries:
                self._check_design(entry)
            content = {key: value for key, value in plain(plan).items() if key not in ("is_lent", "later")}
            write_json(self.path / _PLAN_FILE, {"format_version": FORMAT_VERSION, "sources": sources, "plan": content})

    def _read(self) -> tuple[Plan, dict[str, Any]]:
        """Return the plan, and what its frozen stages were trained on."""
        try:
            content = read_json(path := self.path / _PLAN_FILE) or {}
            if content["format_version"] > FORMAT_VERSION:
                raise InputError("it is newer than this PhaseFlow")
            content = _migrated(content) if content["format_version"] < FORMAT_VERSION else content
            plan, sources = content["plan"], content["sources"]
            entries = tuple(Entry(**one | {"design": _design(one["design"])}) for one in plan["entries"])
            if "patients" not in sources:
                raise InputError("it does not say what was trained on")
            is_lent = bool(sources["frozen_stages"])
            return Plan(plan["preset"], plan["settings"], _recipe(plan["shared"]), entries, is_lent), sources
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            cause = error if isinstance(error, InputError) else "it is damaged, or is no experiment's"
            raise InputError(f"{path} cannot be read ({cause}); update PhaseFlow or choose a new folder.") from error

    def _agree(self, plan: Plan, earlier: Plan, settings: tuple[str, ...]) -> bool:
        """Return whether the shared stages were begun with the plan's values of these dotted `settings`."""
        pairs = [(plan.shared, earlier.shared)]
        if plan.later and (self.later / CONFIG_FILE).is_file():
            then = stored_recipe(self.later)
            pairs += [(plan.later, then)] * (then.model.method == plan.later.model.method)
        return all(picked(now, settings) == picked(then, settings) for now, then in pairs)

    def _has_learned_from(self, data: Data, plan: Plan) -> bool:
        """Where plan.json does not know the patients' content, an entry's list of seen patients is the evidence."""
        patients = data.patients(*plan.shared.training.network_splits)
        witness = next(self.path.glob(f"entries/*/{SEEN_FILE}"), None)
        return not witness or count_seen(witness.parent, patients) == len(patients)

    def _check_design(self, entry: Entry) -> None:
        if not (path := self.of(entry) / DESIGN_FILE).exists():
            return
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            begun = _design(read_json(path) or {})
            if begun.moves_like(entry.design) and appearance_in(begun.recipe) == appearance_in(entry.design.recipe):
                return
        raise InputError(
            f"The entry {entry.name} was begun with other settings or another budget; "
            f"give the same ones, or delete {self.of(entry)} to train it afresh."
        )


def working_in(folder: Path) -> AbstractContextManager[None]:
    """Make a subfolder of an experiment, wait for any other process that is at work in it, and keep others out."""
    return _KIND.claimed(folder, names=())


def _contents(data: Data) -> list[dict[str, list[str]]]:
    """Return a hash of each cohort's patients that are learned from."""
    return [
        {split: [f"{patient.digest} {patient.disease}" for patient in cohort.patients(split)] for split in DEVELOPMENT}
        for cohort in data.cohorts
    ]


def _migrated(content: Mapping[str, Any]) -> dict[str, Any]:
    """Bring a plan.json of format 1 or 2 up to the present one, apart from its recipes, which `_recipe` migrates."""
    config, sources = _recipe(content["plan"]["shared"]).model, content["sources"]
    preset = "paper" if config.name == "paper" else BASE_PRESETS[config.method]
    # Format 1 knew its patients only by name.
    sources = sources | {"patients": None} if content["format_version"] == 1 else sources
    return {"sources": sources, "plan": content["plan"] | {"preset": preset, "settings": None}}


def _design(content: Mapping[str, Any]) -> Design:
    choices = {key: value for key, value in content.items() if key != "recipe"}
    return build_design(choices, _recipe(content["recipe"]), "design")


def _recipe(content: Mapping[str, Any]) -> Recipe:
    """A recipe that names no method is of format 1 or 2."""
    if "method" in content["model"]:
        return build_recipe(content)
    content = migrated_recipe(content)
    return changed_recipe(load_recipe(BASE_PRESETS[content["model"]["method"]]), content)
