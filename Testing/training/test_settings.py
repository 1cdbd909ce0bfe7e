import pytest

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.training.settings import load_recipe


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
    ],
)
def test_a_faulty_setting_is_named(tmp_path, text, cause):
    (path := tmp_path / "config.yaml").write_text(text)
    with pytest.raises(InputError, match=cause):
        load_recipe("compact", path)
