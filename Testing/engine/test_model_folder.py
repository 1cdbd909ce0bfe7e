import shutil

import pytest

from PhaseFlowCore import InputError, synthesize
from PhaseFlowCore.model.folder import CONFIG_FILE, SHIPPED_MODEL, STAGE_FILES, model_fingerprint
from PhaseFlowCore.model.loaded import Model

FILES = [CONFIG_FILE, *STAGE_FILES.values()]


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(SHIPPED_MODEL, tmp_path / "модель ü")


def test_a_copy_is_the_same_model(folder):
    assert Model.load(folder, "cpu").fingerprint == model_fingerprint(None)


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("harm", ["missing", "cut short"])
def test_a_damaged_file_is_named(folder, name, harm):
    if harm == "missing":
        (folder / name).unlink()
    else:
        (folder / name).write_bytes((folder / name).read_bytes()[:200])
    with pytest.raises(InputError, match=name):
        Model.load(folder, "cpu")


def test_weights_of_another_network_are_refused(folder):
    shutil.copy(folder / "locator.safetensors", folder / "segmenter.safetensors")
    assert model_fingerprint(folder) != model_fingerprint(None)
    with pytest.raises(InputError, match="of another model"):
        Model.load(folder, "cpu")


def test_the_api_notices_a_model_that_changed_on_disk(folder, heart):
    assert synthesize(heart.stack, model=folder, frames=2).summary["model"]["name"] == "compact"
    (folder / CONFIG_FILE).write_text((folder / CONFIG_FILE).read_text().replace("name: compact", "name: mine"))
    assert synthesize(heart.stack, model=folder, frames=2).summary["model"]["name"] == "mine"


def test_a_newer_format_is_refused(folder):
    (folder / CONFIG_FILE).write_text("format_version: 2\nmodel: {something: new}\n")
    with pytest.raises(InputError, match="update PhaseFlow"):
        Model.load(folder, "cpu")
