"""How lists of entries are resolved."""

import argparse
import re
from dataclasses import replace
from functools import reduce
from pathlib import Path

import pytest

from PhaseFlowCore.cli import experiment
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.evaluation.protocols import PROTOCOLS
from PhaseFlowCore.experiment.plan import load_plan
from PhaseFlowCore.methods.folder import SHIPPED_MODEL
from PhaseFlowCore.model.settings import plain
from PhaseFlowCore.training.recipes import load_recipe
from Testing.released.samples import WEIGHTS, weights_of


def flat(settings, prefix=""):
    if not isinstance(settings, dict):
        return {prefix[1:]: settings}
    return reduce(dict.__or__, (flat(value, f"{prefix}.{key}") for key, value in settings.items()))


def differences(first, second):
    first, second = flat(plain(first)), flat(plain(second))
    return {key.removeprefix("recipe.") for key in first if first[key] != second.get(key, "absent")}


def plan_of(tmp_path, text, encoding="utf-8", **options):
    (tmp_path / "list.yaml").write_bytes(text.encode(encoding))
    return load_plan("compact", tmp_path / "list.yaml", **options)


def test_each_ablation_changes_only_what_it_names():
    entries = {entry.name: entry for entry in load_plan("compact", None).entries}
    changed = {
        name: differences(entry.design, entries[entry.based_on or "ours"].design) for name, entry in entries.items()
    }
    del changed["published"]
    assert changed == {
        "ours": set(),
        **{name: {"method"} for name in ("a1", "direct_registration", "convlstm", "cvae", "ddpm", "diffusion")},
        "a2": {"model.phase.kind"},
        "a3": {"training.losses.image", "training.losses.intensity"},
        "a4": {"training.losses.volume", "training.losses.labels"},
        "no_anatomy": {"model.anatomy_widths"},
        "no_ef_control": {"model.ef_control"},
    }


def test_each_standard_entry_changes_only_what_it_names_and_the_others_are_the_compact_lists():
    standard, compact = (
        {entry.name: entry.design for entry in load_plan(preset, None).entries} for preset in ("standard", "compact")
    )
    assert [differences(design, standard["ours"]) for design in list(standard.values())[1:8]] == [
        {"model.spatial.draw_widths", "training.losses.flow"},
        {"model.spatial.through_plane"},
        {"model.spatial.long_axis_prior"},
        {"model.appearance"},
        {"cohorts"},
        {"training.losses.image", "training.losses.intensity"},
        {"training.losses.labels", "training.losses.volume"},
    ]
    shared = re.compile(r"\w+\.(locator|segmenter|network_splits|motion\.steps)")
    for name in list(standard)[8:]:
        twin = compact["no_ef_control" if name == "slicewise" else name]
        assert all(map(shared.match, differences(standard[name], twin))), name


def test_the_papers_rows_are_tested_against_its_method():
    rows = {entry.name for entry in load_plan("standard", None).entries if entry.based_on == "slicewise"}
    assert rows == {"published", "a1", "a2", "a3", "a4", "direct_registration", "convlstm", "cvae", "ddpm"}


def test_the_published_entry_differs_from_the_paper_preset_in_size_and_schedule_alone():
    published = load_plan("compact", None).entries[1].design.recipe
    sizes = {"name", "widths", "size", "frames", "blocks", "heads", "patch", "spacing_mm", "network_splits"}
    schedules = {"optimizer", "learning_rate", "weight_decay", "batch_size", "steps", "epochs", "minutes", "warmup"}
    rest = {key for key in differences(published, load_recipe("paper")) if key.split(".")[-1] not in sizes | schedules}
    assert rest == {"training.vae.augment", "model.vae.cyclic_time", "training.score_size"}, "all entries share these"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_settings_pass_from_the_top_of_the_file_through_each_base(tmp_path, encoding):
    lines = [
        "training: {seed: 7}",
        "entries:",
        "- {name: 2, based_on: 1, title: Größer, training: {losses: {image: 3}}}",
        "- {name: 1, method: cvae, training: {losses: {image: 2, volume: 5e-1}}}",
    ]
    child, parent = plan_of(tmp_path, "\r\n".join(lines), encoding).entries
    training = child.design.recipe.training
    assert (child.title, child.design.method, parent.title) == ("Größer", "cvae", "1")
    assert (training.seed, training.losses.image, training.losses.volume) == (7, 3, 0.5)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("entires: []", "no setting entires"),
        ("entries: []", "must be a list"),
        ("entries: [ours]", "must be a list"),
        ("entries: [{title: Ours}]", "name becomes a folder"),
        ("entries: [{name: ../ours}]", "name becomes a folder"),
        ("entries: [{name: a}, {name: A}]", "Two entries"),
        ("entries: [{name: a, base: b}]", "no setting base"),
        ("entries: [{name: a, based_on: b}]", "based on b"),
        ("entries: [{name: a, based_on: b}, {name: b, based_on: a}]", "leads back"),
        ("entries: [{name: a, method: gan}]", "a.method must be one of"),
        ("entries: [{name: a, model: {ef: 1}}]", "model.ef;"),
        ("entries: [{name: a, model: 3}]", "group of settings"),
        ("entries: [{name: a, model: {method: warp}}]", "model.method must be one of"),
        ("entries: [{name: a, model: {spatial: {size: 32}}}]", "belongs to the method spatial"),
        ("{model: {spatial: {size: 32}}, entries: [{name: a}]}", "belongs to the method spatial"),
        ("entries: [{name: a, method: cvae, model: {method: spatial}}]", "cvae works slice by slice"),
        ("entries: [{name: a, training: {seed: 1}}]", "all entries share"),
        ("entries: [{name: a, training: {motion: {minutes: 9}}}]", "all entries share"),
        ("entries: [{name: a, model: {vae: {blocks: 3}}}]", "all entries share"),
        ("rival_widths: [8, 8]", "3 or more levels"),
    ],
)
def test_a_faulty_list_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=rf"list\.yaml.*{cause}"):
        plan_of(tmp_path, text)


def test_the_command_offers_every_protocol():
    experiment.add_arguments(parser := argparse.ArgumentParser())
    assert [parser.parse_args(["d", "-o", "o", "--protocol", name]).protocol for name in PROTOCOLS] == list(PROTOCOLS)


def test_the_manual_names_every_flag_and_entry_and_its_list_loads(tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "experiment.md").read_text(encoding="utf-8")
    experiment.add_arguments(parser := argparse.ArgumentParser())
    flags = set(re.findall(r"--[a-z]+", parser.format_help())) - {"--help", "--output"}
    names = {entry.name for preset in ("standard", "compact") for entry in load_plan(preset, None).entries}
    assert flags | names <= set(re.findall(r"`([\w-]+)", manual))
    last = plan_of(tmp_path, re.search(r"```yaml\n(.*?)```", manual, re.DOTALL)[1]).entries[-1].design
    assert (last.method, last.recipe.training.losses.bending) == ("direct_registration", 10)


@pytest.mark.parametrize("preset", ["standard", "compact", "paper"])
def test_the_first_entry_is_the_preset_and_all_have_one_budget(preset):
    plan = load_plan(preset, None, minutes=8)
    assert differences(plan.entries[0].design.recipe, load_recipe(preset)) <= {
        "training.motion.minutes",
        "training.appearance.minutes",
        "model.calibration",
    }
    assert {entry.design.recipe.training.motion.minutes for entry in plan.entries} == {8}


@pytest.mark.parametrize(
    ("text", "minutes", "length"),
    [
        ("training: {motion: {steps: 7}}", None, "7 steps"),
        ("training: {motion: {steps: 7}}", 3, "3 minutes"),
        ("training: {appearance: {steps: 9}}", 3, "9 steps"),
    ],
)
def test_an_appearance_that_is_not_lent_has_the_entries_budget_unless_it_has_its_own(tmp_path, text, minutes, length):
    (path := tmp_path / "list.yaml").write_text(text)
    for model in (None, weights_of("0.2")):
        recipe = load_plan(None, path, model=model, minutes=minutes).entries[0].design.recipe
        assert recipe.model.appearance and recipe.training.appearance.length == length


@pytest.mark.parametrize("change", ["model: {appearance: {widths: [8]}}", "training: {appearance: {steps: 1}}"])
def test_an_entry_has_no_appearance_of_its_own(tmp_path, change):
    (path := tmp_path / "list.yaml").write_text(f"entries: [{{name: a, {change}}}]")
    with pytest.raises(InputError, match="all entries share"):
        load_plan(None, path)


def test_an_experiment_that_was_begun_without_the_appearance_keeps_its_list_under_the_same_budget(tmp_path):
    (path := tmp_path / "list.yaml").write_text("model: {appearance: null}")
    begun = load_plan(None, path, minutes=3)
    assert begun.shared.training.appearance == load_recipe("standard").training.appearance, "as release 0.2's has"
    begun = replace(begun, settings=None, entries=begun.entries[:2])
    assert load_plan(None, None, minutes=3, begun=begun).entries == begun.entries


def test_the_default_preset_is_that_of_the_begun_experiment_or_the_lending_model():
    first, begun = WEIGHTS, load_plan("paper", None)
    assert load_plan(None, None).preset == load_plan(None, None, model=SHIPPED_MODEL).preset == "standard"
    assert load_plan(None, None, model=first).preset == "compact"
    assert load_plan(None, None, begun=begun) == begun


def test_a_begun_experiment_keeps_its_list_and_its_recipe_when_the_presets_change(tmp_path):
    fresh = load_plan("compact", None)
    begun = replace(fresh, settings=None, entries=fresh.entries[:2])
    assert load_plan(None, None, begun=begun).entries == begun.entries
    assert len(plan_of(tmp_path, "rival_widths: [8, 8, 8]", begun=replace(begun, settings=fresh.settings)).entries) > 2
    older = plan_of(tmp_path, "training: {segmenter: {steps: 7}}")
    assert plan_of(tmp_path, "entries: [{name: a}]", begun=older).entries[0].design.recipe == older.shared


def test_each_entry_takes_those_shared_and_inherited_settings_that_its_method_has(tmp_path):
    (path := tmp_path / "list.yaml").write_text(
        """
        model: {spatial: {size: 32}, view: {size: 32}}
        entries:
        - {name: a, training: {losses: {folds: 1, bending: 9}}}
        - {name: b, based_on: a, method: cvae}
        - {name: c, model: {spatial: null}}
        """
    )
    a, b, c = (entry.design.recipe for entry in load_plan(None, path).entries)
    assert [recipe.model.method for recipe in (a, b, c)] == ["spatial", "paper", "paper"]
    assert (a.model.spatial.size, b.model.view.size, b.training.losses.bending) == (32, 32, 9)
