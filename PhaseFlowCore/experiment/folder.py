"""An experiment's folder: plan.json, the frozen stages in shared/, and a folder for each entry in entries/."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PhaseFlowCore.cohorts.curves import digest_of
from PhaseFlowCore.cohorts.data import Data
from PhaseFlowCore.cohorts.seen_patients import SEEN_FILE, count_seen
from PhaseFlowCore.cohorts.splits import DEVELOPMENT, SPLITS
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.experiment.plan import Design, Entry, Plan
from PhaseFlowCore.locks import LOCK, locked
from PhaseFlowCore.model.config import ModelConfig
from PhaseFlowCore.model.folder import STAGE_FILES
from PhaseFlowCore.model.schema import build, plain, read_yaml
from PhaseFlowCore.training.settings import FIRST_RELEASE
from PhaseFlowCore.whole_files import check_writable, is_empty, write_whole

FORMAT_VERSION = 2
DESIGN_FILE, EFFORT_FILE, _PLAN_FILE = "design.json", "effort.json", "plan.json"


@dataclass(frozen=True)
class ExperimentFolder:
    path: Path

    @property
    def shared(self) -> Path:
        return self.path / "shared"

    def of(self, entry: Entry) -> Path:
        """For the method `phaseflow`, a model folder that every command takes."""
        return self.path / "entries" / entry.name

    def weights(self, entry: Entry) -> Path:
        return self.of(entry) / (STAGE_FILES["motion"] if entry.design.method == "phaseflow" else "rival.safetensors")

    def effort(self, entry: Entry) -> dict[str, int] | None:
        """The number of `steps` taken and of `parameters`. They are written last, and mark the entry as finished."""
        try:
            effort = json.loads((self.of(entry) / EFFORT_FILE).read_bytes())
            return {key: int(effort[key]) for key in ("steps", "parameters")}
        except (FileNotFoundError, ValueError, LookupError, TypeError):
            return None

    def finished(self, entry: Entry) -> bool:
        return self.effort(entry) is not None and self.weights(entry).is_file()

    def read_plan(self) -> tuple[Plan, dict[str, Any]]:
        """The plan, and all of plan.json."""
        if not (path := self.path / _PLAN_FILE).is_file():
            raise InputError(f"{self.path} holds no experiment; train one there first, or choose a new folder.")
        try:
            content = json.loads(path.read_bytes())
            if content["format_version"] > FORMAT_VERSION:
                raise InputError("it is newer than this PhaseFlow")
            if not {"patients", "frozen_stages"} <= set(content["sources"]):
                raise InputError("it does not say what was trained on")
            return build(Plan, content["plan"], "plan"), content
        except (ValueError, LookupError, TypeError) as error:
            raise InputError(f"{path} cannot be read ({error}); update PhaseFlow or choose a new folder.") from error

    def begun_with(self) -> ModelConfig | None:
        return self.read_plan()[0].shared.model if (self.path / _PLAN_FILE).is_file() else None

    def begun_by_first_release(self) -> bool:
        """Such an experiment goes on with the presets and lists of 0.1."""
        content = self.read_plan()[1] if (self.path / _PLAN_FILE).is_file() else {}
        return content.get("format_version") == 1 or content.get("presets") == FIRST_RELEASE

    def adopt(self, plan: Plan, data: Data, frozen_stages: str | None) -> None:
        """Record `plan`, unless work that lies here was done to another. Entries may be added, dropped or retitled.

        `frozen_stages` is a hash of those that a model lends.
        """
        check_writable(self.path)
        self.path.mkdir(parents=True, exist_ok=True)
        sources: dict[str, Any] = {"patients": _contents(data), "frozen_stages": frozen_stages}
        if plan.shared.model.pooled_priors and not frozen_stages:
            sources["curves"] = [digest_of(curve) for curve in data.curves(*DEVELOPMENT)]
        with locked(self.path / LOCK):
            if not is_empty(self.path):
                self._check_agrees(plan, data, sources)
            presets = {"presets": FIRST_RELEASE} if self.begun_by_first_release() else {}
            content = {"format_version": FORMAT_VERSION, **presets, "sources": sources, "plan": plain(plan)}
            write_whole(self.path / _PLAN_FILE, json.dumps(content, indent=1).encode())

    def _check_agrees(self, plan: Plan, data: Data, sources: dict[str, Any]) -> None:
        earlier, content = self.read_plan()
        if content["format_version"] == 1:
            sources = sources | {"patients": self._as_first_release_knew(data, plan)}
        if self.shared.exists() and (sources != content["sources"] or _frozen(plan) != _frozen(earlier)):
            raise InputError(
                f"The experiment in {self.path} was begun with other patients, images, labels or frozen stages; "
                "give the same data, settings and --model, or choose a new folder."
            )
        for entry in plan.entries:
            begun = self.of(entry) / DESIGN_FILE
            if begun.exists() and build(Design, read_yaml(begun), entry.name) != entry.design:
                raise InputError(
                    f"The entry {entry.name} was begun with other settings or another budget; "
                    f"give the same ones, or delete {self.of(entry)} to train it afresh."
                )

    def _as_first_release_knew(self, data: Data, plan: Plan) -> dict[str, list[str]] | None:
        """By name. None where an entry's hashes of ED labels show that the names now stand for other patients."""
        learned = data.patients(*plan.shared.training.network_splits)
        witness = next(self.path.glob(f"entries/*/{SEEN_FILE}"), None)
        if witness and count_seen(witness.parent, learned) < len(learned):
            return None
        return {split: [patient.name for patient in data.patients(split)] for split in SPLITS}


def _contents(data: Data) -> list[dict[str, list[str]]]:
    """Of each cohort's patients that are learned from."""
    return [
        {split: [f"{patient.digest} {patient.disease}" for patient in cohort.patients(split)] for split in DEVELOPMENT}
        for cohort in data.cohorts
    ]


def _frozen(plan: Plan) -> tuple[Any, ...]:
    model, training = plan.shared.model, plan.shared.training
    sizes = model.locator, model.segmenter, model.vae, model.view, model.phase, model.pooled_priors, bool(model.spatial)
    templates = training.template_splits, training.template_curves
    return (
        *sizes,
        *templates,
        training.seed,
        training.network_splits,
        training.locator,
        training.segmenter,
        training.vae,
    )
