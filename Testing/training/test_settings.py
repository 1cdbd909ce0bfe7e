"""How presets, stored models and a user's file become a recipe."""

import pytest

from PhaseFlowCore.cli.flags import PRESETS
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.training.recipes import load_recipe, stored_recipe
from Testing.released.samples import WEIGHTS, weights_of


def test_the_paper_preset_has_the_published_settings():
    recipe = load_recipe("paper")
    model, training = recipe.model, recipe.training
    assert (model.view.size, model.view.frames, model.vae.stride, model.vae.latent_channels) == (128, 30, 8, 4)
    assert (model.flow.widths, model.flow.heads, model.flow.query_tau, model.field_stride) == ((128, 256), 8, 1, 1)
    assert (training.losses.bending, training.losses.volume, training.motion.epochs) == (0.001, 2, 200)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_overrides_are_read_as_windows_saves_them(tmp_path, encoding):
    text = "# größer\r\ntraining:\r\n  motion: {learning_rate: 1e-4, steps: 7.0}\r\n"
    (path := tmp_path / "config.yaml").write_bytes(text.encode(encoding))
    motion = load_recipe("compact", path).training.motion
    assert (motion.learning_rate, motion.steps) == (1e-4, 7)
    assert motion.batch_size == load_recipe("compact").training.motion.batch_size


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("training: {motoin: {steps: 1}}", "no setting config.training.motoin"),
        ("training:\n  motion:\n    learning_rate: 0,001", "learning_rate must be a number with a decimal point"),
        ("training: {motion: {steps: 0}}", "more than 0"),
        ("model: {view: {size: 100}}", "multiple of"),
        ("model: {phase: {kind: round}}", "one of closed, open, linear"),
        ("model: {unfold: 3}", "true or false"),
        ("training:\n\tseed: 1", "not valid YAML"),
        ("training: {seed: 1}\ntraining: {seed: 2}", "training twice"),
        ("", "holds no settings"),
        ("model: {method: [magic]}", "one of spatial, paper"),
        ("model: 3", "must be a group of settings"),
        ("format_version: 2\nmodel: {name: mine}", "remove that line"),
    ],
)
def test_a_faulty_setting_is_named(tmp_path, text, cause):
    (path := tmp_path / "config.yaml").write_text(text)
    with pytest.raises(InputError, match=cause):
        load_recipe("compact", path)


@pytest.mark.parametrize("preset", [None, *PRESETS])
def test_the_example_of_the_earlier_manuals_suits_every_preset(tmp_path, preset):
    text = "model: {name: my-site}\ntraining: {network_splits: [train, val], motion: {steps: 6000, batch_size: 40}}"
    (path := tmp_path / "config.yaml").write_text(text)
    recipe = load_recipe(preset, path)
    assert (recipe.model.name, recipe.training.motion.steps) == ("my-site", 6000)
    assert recipe.model.method == ("paper" if preset in ("compact", "paper") else "spatial")


@pytest.mark.parametrize(
    ("preset", "text", "step"),
    [
        (None, "model: {view: {frames: 4}}", "model.view belongs to the method paper.*--preset compact or paper"),
        (None, "training: {losses: {kl: 0.1}}", "training.losses.kl belongs.*remove it"),
        (None, "model: {spatial: null}", "remove it, and train a new model with --preset compact"),
        (None, "model: {segmenter: {any_size: true}}", "any_size is gone.*remove it"),
        ("compact", "model: {spatial: {size: 64}}", "--preset standard"),
        ("compact", "model: {spatial: null}", "remove it"),
        ("standard", "model: {method: paper}", "--preset compact"),
    ],
)
def test_a_setting_of_the_other_method_or_an_earlier_release_is_refused_with_the_way_out(tmp_path, preset, text, step):
    (path := tmp_path / "config.yaml").write_text(text)
    with pytest.raises(InputError, match=step):
        load_recipe(preset, path)


def test_a_file_that_names_its_method_needs_no_preset(tmp_path):
    (path := tmp_path / "config.yaml").write_text("model: {method: paper}")
    assert load_recipe(None, path) == load_recipe("compact")


def test_fine_tuning_keeps_the_model_of_its_source_whatever_the_preset():
    recipe = load_recipe("paper", source=WEIGHTS)
    assert recipe.model == stored_recipe(WEIGHTS).model and recipe.training.motion.steps == 600


def test_a_model_of_release_0_2_is_fine_tuned_as_it_is_and_a_new_stage_gets_its_whole_schedule(tmp_path):
    source, standard = weights_of("0.2"), load_recipe("standard")
    plain = load_recipe(source=source)
    assert plain.model == stored_recipe(source).model and plain.training.motion.steps == 600
    assert "appearance" not in plain.model.stage_files and not plain.model.spatial.long_axis_prior
    (path := tmp_path / "config.yaml").write_text("model: {appearance: {widths: [48, 80, 128]}}")
    added = load_recipe(None, path, source=source)
    assert "appearance" in added.model.stage_files and added.training.appearance == standard.training.appearance


def test_a_begun_run_refuses_another_preset_of_its_own_method():
    assert load_recipe("compact", begun=WEIGHTS) == stored_recipe(WEIGHTS)
    with pytest.raises(InputError, match="not begun with the preset paper"):
        load_recipe("paper", begun=WEIGHTS)
