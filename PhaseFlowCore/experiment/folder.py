"""An experiment's folder: plan.json, the frozen stages in shared/, and a folder for each entry in entries/."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PhaseFlowCore.cohorts.patient import Patient
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.experiment.entries import Design, Entry, Plan, plain
from PhaseFlowCore.model.folder import STAGE_FILES
from PhaseFlowCore.model.schema import build, read_yaml
from PhaseFlowCore.results.folder import check_free
from PhaseFlowCore.whole_files import write_whole

FORMAT_VERSION = 1
DESIGN_FILE = "design.json"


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

    def effort(self, entry: Entry) -> Path:
        """Holds the number of steps taken and of parameters. It is written last, and marks the entry as finished."""
        return self.of(entry) / "effort.json"

    def finished(self, entry: Entry) -> bool:
        return self.effort(entry).is_file() and self.weights(entry).is_file()

    def read_plan(self) -> tuple[Plan, dict[str, Any]]:
        """The plan, and what it was trained on."""
        if not (path := self.path / "plan.json").is_file():
            raise InputError(f"{self.path} holds no experiment; train one there first, or choose a new folder.")
        try:
            content = json.loads(path.read_bytes())
            if content["format_version"] > FORMAT_VERSION:
                raise InputError("it is newer than this PhaseFlow")
            return build(Plan, content["plan"], "plan"), content["sources"]
        except (ValueError, LookupError, TypeError) as error:
            raise InputError(f"{path} cannot be read ({error}); update PhaseFlow or choose a new folder.") from error

    def adopt(self, plan: Plan, sources: dict[str, Any]) -> None:
        """Record `plan`, unless work that lies here was done to another. Entries may be added, dropped or retitled."""
        check_free(self.path, [])
        if self.path.exists() and any(self.path.iterdir()):
            self._check_agrees(plan, sources)
        self.path.mkdir(parents=True, exist_ok=True)
        content = {"format_version": FORMAT_VERSION, "sources": sources, "plan": plain(plan)}
        write_whole(self.path / "plan.json", json.dumps(content, indent=1).encode())

    def _check_agrees(self, plan: Plan, sources: dict[str, Any]) -> None:
        earlier, earlier_sources = self.read_plan()
        if self.shared.exists() and (sources != earlier_sources or _frozen(plan) != _frozen(earlier)):
            raise InputError(
                f"The experiment in {self.path} was begun with other patients or frozen stages; "
                "give the same data, settings and --model, or choose a new folder."
            )
        for entry in plan.entries:
            begun = self.of(entry) / DESIGN_FILE
            if begun.exists() and build(Design, read_yaml(begun), entry.name) != entry.design:
                raise InputError(
                    f"The entry {entry.name} was begun with other settings or another budget; "
                    f"give the same ones, or delete {self.of(entry)} to train it afresh."
                )


def patient_names(cohort: dict[str, list[Patient]]) -> dict[str, list[str]]:
    return {split: [patient.name for patient in members] for split, members in cohort.items()}


def _frozen(plan: Plan) -> tuple[Any, ...]:
    model, training = plan.shared.model, plan.shared.training
    sizes = model.locator, model.segmenter, model.vae, model.view, model.phase
    return *sizes, training.seed, training.network_splits, training.locator, training.segmenter, training.vae
