"""A model folder is loaded whole, or refused with the name of the file at fault."""

import shutil

import pytest
import yaml

from PhaseFlowCore import InputError, synthesize
from PhaseFlowCore.imaging.phantom import make_phantom
from PhaseFlowCore.methods.folder import CONFIG_FILE, SHIPPED_MODEL, ModelFolder
from PhaseFlowCore.methods.model import Model
from Testing.released.samples import WEIGHTS

SHIPPED = ModelFolder.read(SHIPPED_MODEL)
SHIPPED_FILES = list(SHIPPED.config.stage_files.values())


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(SHIPPED_MODEL, tmp_path / "модель ü")


def test_a_copy_is_the_same_model(folder):
    assert Model.load(folder, "cpu").fingerprint == SHIPPED.fingerprint


@pytest.mark.parametrize("name", [CONFIG_FILE, *SHIPPED_FILES])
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
    assert ModelFolder.read(folder).fingerprint != SHIPPED.fingerprint
    with pytest.raises(InputError, match="of another model"):
        Model.load(folder, "cpu")


def test_the_api_notices_a_model_that_changed_on_disk(folder):
    heart = make_phantom(size=(72, 72, 8), spacing=(2.5, 2.5, 12))
    assert synthesize(heart.stack, model=folder, frames=2).summary["model"]["name"] == "standard"
    (folder / CONFIG_FILE).write_text((folder / CONFIG_FILE).read_text().replace("name: standard", "name: mine"))
    assert synthesize(heart.stack, model=folder, frames=2).summary["model"]["name"] == "mine"


def test_a_newer_format_is_refused(folder):
    (folder / CONFIG_FILE).write_text("format_version: 99\nmodel: {something: new}\n")
    with pytest.raises(InputError, match="update PhaseFlow"):
        Model.load(folder, "cpu")


def change_a_little(path):
    content = bytearray(path.read_bytes())
    content[content.rindex(b".") + 1 if path.suffix == ".json" else -8] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("name", SHIPPED_FILES)
def test_one_changed_bit_is_found_by_the_files_hash(folder, name):
    change_a_little(folder / name)
    with pytest.raises(InputError, match=f"{name} is missing, damaged"):
        Model.load(folder, "cpu")


def test_what_a_user_or_git_does_on_purpose_is_accepted(folder):
    (folder / "prior.json").write_bytes((folder / "prior.json").read_bytes().replace(b"\n", b"\r\n"))
    change_a_little(folder / "motion.safetensors")
    config = yaml.safe_load((folder / CONFIG_FILE).read_text())
    config["model"]["ef_control"] = False
    del config["sha256"]["motion.safetensors"]
    (folder / CONFIG_FILE).write_text(yaml.safe_dump(config))
    assert not Model.load(folder, "cpu").config.ef_control


@pytest.mark.parametrize("name", sorted(path.name for path in WEIGHTS.glob("*.safetensors")))
@pytest.mark.parametrize("part", ["second half", "one block"])
def test_zeroed_weights_are_found_in_a_folder_without_hashes(tmp_path, name, part):
    folder = shutil.copytree(WEIGHTS, tmp_path / "released")
    content = (folder / name).read_bytes()
    start = len(content) // 2
    lost = len(content) - start if part == "second half" else 4096
    (folder / name).write_bytes(content[:start] + bytes(lost) + content[start + lost :])
    with pytest.raises(InputError, match=f"{name} is damaged, as a stretch"):
        Model.load(folder, "cpu")
