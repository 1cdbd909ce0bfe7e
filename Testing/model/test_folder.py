import shutil

import pytest
import yaml

from PhaseFlowCore import InputError, synthesize
from PhaseFlowCore.imaging.phantom import make_phantom
from PhaseFlowCore.model import folder as folder_module
from PhaseFlowCore.model.checksums import checksum
from PhaseFlowCore.model.folder import (
    CARD_FILE,
    CONFIG_FILE,
    SHIPPED_MODEL,
    GroupSource,
    ModelFolder,
    model_fingerprint,
    stage_files,
    write_config,
)
from PhaseFlowCore.model.loaded import Model
from PhaseFlowCore.training.settings import stored_recipe
from Testing.released.samples import WEIGHTS

SHIPPED_FILES, RELEASED_FILES = (
    list(stage_files(ModelFolder.read(folder).config).values()) for folder in (SHIPPED_MODEL, WEIGHTS)
)


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(SHIPPED_MODEL, tmp_path / "модель ü")


def test_a_copy_is_the_same_model(folder):
    assert Model.load(folder, "cpu").fingerprint == model_fingerprint(None)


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
    assert model_fingerprint(folder) != model_fingerprint(None)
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


@pytest.fixture
def released(tmp_path):
    return shutil.copytree(WEIGHTS, tmp_path / "released")


@pytest.fixture
def hashed(folder):
    checksums = {name: checksum(folder / name) for name in SHIPPED_FILES}
    write_config(folder, stored_recipe(folder), GroupSource(), checksums)
    return folder


def change_a_little(path):
    content = bytearray(path.read_bytes())
    content[content.rindex(b".") + 1 if path.suffix == ".json" else -8] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("kind", "name"), [*(("hashed", name) for name in SHIPPED_FILES), *(("released", name) for name in RELEASED_FILES)]
)
def test_one_changed_bit_is_found_by_the_files_hash(request, kind, name):
    change_a_little((folder := request.getfixturevalue(kind)) / name)
    with pytest.raises(InputError, match=f"{name} is missing, damaged"):
        Model.load(folder, "cpu")


def test_what_a_user_or_git_does_on_purpose_is_accepted(hashed):
    (hashed / "prior.json").write_bytes((hashed / "prior.json").read_bytes().replace(b"\n", b"\r\n"))
    change_a_little(hashed / "motion.safetensors")
    config = yaml.safe_load((hashed / CONFIG_FILE).read_text())
    config["model"]["unfold"] = False
    del config["sha256"]["motion.safetensors"]
    (hashed / CONFIG_FILE).write_text(yaml.safe_dump(config))
    assert not Model.load(hashed, "cpu").config.unfold


@pytest.mark.parametrize("name", [name for name in RELEASED_FILES if name.endswith("safetensors")])
@pytest.mark.parametrize("part", ["second half", "one block"])
def test_zeroed_weights_are_found_without_a_hash(released, name, part):
    (released / CARD_FILE).unlink()
    content = (released / name).read_bytes()
    start = len(content) // 2
    lost = len(content) - start if part == "second half" else 4096
    (released / name).write_bytes(content[:start] + bytes(lost) + content[start + lost :])
    with pytest.raises(InputError, match=f"{name} is damaged, as a stretch"):
        Model.load(released, "cpu")


def test_the_released_model_keeps_its_fingerprint_and_its_config_is_read_once(monkeypatch):
    read, paths = folder_module.read_yaml, []
    monkeypatch.setattr(folder_module, "read_yaml", lambda path: paths.append(path) or read(path))
    assert Model.load(WEIGHTS, "cpu").fingerprint == "c42bbf2fea64205a" and paths == [WEIGHTS / CONFIG_FILE]
