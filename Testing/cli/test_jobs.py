"""What each job leaves in its folder, with the shipped model."""

import csv
import json
import shlex
from functools import partial
from pathlib import Path

import nibabel as nib
import nrrd
import numpy as np
import pydicom
import pytest

from PhaseFlowCore.cli import demo
from PhaseFlowCore.imaging import phantom
from PhaseFlowCore.imaging.nifti import write_nifti

FILES = {"labels.nii.gz", "displacement.seq.nrrd", "preview.gif", "report.html", "thumbnail.jpg"}
FILES |= {"volumes.csv", "segments.csv", "strain.csv", "images.csv"}


@pytest.fixture
def cine(tmp_path, beat):
    """Its ED is frame 1."""
    voxels = np.roll(beat.cine.voxels, 1, 3)
    for name, part in {"cine": voxels, "ed": voxels[..., 1], "es": voxels[..., 3]}.items():
        write_nifti(tmp_path / f"{name}.nii", part, beat.cine.affine, synthetic=False)
    return voxels


@pytest.fixture
def job(phaseflow, cine):
    def run(line):
        done = phaseflow(*line.split(), "-o", "out", "--export", "dicom")
        assert done.status == 0, done.err
        summary = json.loads(Path("out/summary.json").read_text())
        assert summary["files"].keys() >= FILES and done.out.endswith(summary["notice"] + "\n")
        assert "Skipped" in phaseflow(*line.split(), "-o", "out").out
        return summary, done.out

    return run


def voxels(name):
    return np.asarray(nib.load(f"out/{name}.nii.gz").dataobj)


def column(table, name):
    return [row[name] for row in csv.DictReader(Path(f"out/{table}.csv").read_text("utf-8-sig").splitlines())]


def exported():
    """{(slice, frame): (kind, pixels)}"""
    images = {
        (int(path.name[5:8]), int(path.name[14:17])): pydicom.dcmread(path) for path in Path("out/dicom").iterdir()
    }
    return {cell: (image.ImageType[-1], image.pixel_array.T) for cell, image in images.items()}


def is_still(frame):
    return np.abs(nrrd.read("out/displacement.seq.nrrd")[0][..., frame]).max() < 1e-3


def test_synthesize_passes_through_both_stacks(job, cine):
    summary, _ = job("synthesize ed.nii --es es.nii --frames 5")
    real = [0, summary["es_frame"]]
    assert np.array_equal(voxels("cine")[..., real], cine[..., [1, 3]]) and is_still(0)
    assert (summary["input_frame"], summary["ef_source"]) == (0, "measured")
    assert column("volumes", "source") == ["measured" if frame in real else "predicted" for frame in range(5)]
    assert {*column("segments", "source"), *column("segments", "thickness_source")} == {"measured"}
    assert set(column("segments", "time_to_peak_source")) == {"predicted"}
    assert all((kind == "ACQUIRED") == (frame in real) for (_, frame), (kind, _) in exported().items())


def test_complete_keeps_every_good_image_in_its_place_and_its_export_is_safe_from_a_later_run(job, cine, phaseflow):
    summary, printed = job("complete cine.nii --discard 2:3-4 --ed-frame 1")
    assert summary["filled"] == [[2, 3], [2, 4]] and "Excluded:\n  - slice 2, frames 3-4: excluded by you\n" in printed
    assert np.argwhere((voxels("cine") != cine).any((0, 1))).tolist() == summary["filled"]
    assert summary["ed_frame"] == 1 and is_still(1) and not is_still(3)
    for (index, frame), (kind, pixels) in exported().items():
        assert (
            (kind == "ACQUIRED")
            == ([index, frame] not in summary["filled"])
            == np.array_equal(pixels, cine[..., index, frame])
        )

    before = {path: path.read_bytes() for path in Path("out").rglob("*.*")}
    Path("cases.csv").write_text("input,name\ncine.nii,out\nout/dicom,other\n")
    for words in ("out -o out", "out/dicom -o out", "out missing.nii -o .", "cases.csv -o . --shard 1/2"):
        done = phaseflow("measure", *words.split(), "--overwrite")
        assert done.status == 2 and "its dicom is an input of this run" in done.err, words
    assert {path: path.read_bytes() for path in Path("out").rglob("*.*")} == before


def test_measure_writes_no_image_that_was_not_acquired(job, cine):
    summary, _ = job("measure cine.nii --discard 2:5")
    assert (
        summary["synthetic"] is False and not Path("out/cine.nii.gz").exists() and voxels("labels").shape == cine.shape
    )
    assert not nib.load("out/labels.nii.gz").header["descrip"].item()
    marks = zip(column("segments", "segment"), column("segments", "outside_expected"), strict=True)
    assert [int(segment) for segment, mark in marks if mark == "true"] == summary["marked_segments"]
    assert (images := exported()).keys() == set(np.ndindex(5, 6)) - {(2, 5)}
    assert all(
        kind == "ACQUIRED" and np.array_equal(pixels, cine[:, :, *cell]) for cell, (kind, pixels) in images.items()
    )


@pytest.mark.parametrize("scene", demo._SCENES)
def test_a_demo_leaves_its_inputs_and_a_command_that_is_the_same(phaseflow, engine, monkeypatch, scene):
    monkeypatch.setattr(demo, "_CINE_SIZE", (24, 24, 10))
    monkeypatch.setattr(phantom, "make_phantom", partial(phantom.make_phantom, size=(24, 24, 10)))
    done = phaseflow("demo", scene)
    assert done.status == 0 and "Skipped" in phaseflow("demo", scene).out
    assert phaseflow(*shlex.split(done.out.splitlines()[0].partition(": phaseflow ")[2])).status == 0
    first, second = engine.calls
    assert first.options == second.options and (first.es is None) == (second.es is None) == (scene != "es")
