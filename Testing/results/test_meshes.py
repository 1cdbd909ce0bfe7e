"""The exported surfaces, read back by VTK."""

import json
from dataclasses import replace

import numpy as np
import pytest
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkIOLegacy import vtkPolyDataReader

from PhaseFlowCore.geometry.points import transformed
from PhaseFlowCore.geometry.surfaces import zero_surface
from PhaseFlowCore.results.meshes import write_meshes
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV
from Testing.results.known_results import known_result, small_beat, without_drawing

BEAT = small_beat(3, (96, 80, 9), (1.5, 1.75, 10.0))


def read(path):
    reader = vtkPolyDataReader(file_name=str(path))
    mesh = reader.update().output
    triangles = vtk_to_numpy(mesh.GetPolys().GetConnectivityArray()).reshape(-1, 3)
    return vtk_to_numpy(mesh.GetPoints().GetData()).astype(float), triangles, reader.GetHeader()


def is_closed(triangles):
    """Return whether each edge is passed once in either direction."""
    edges = list(map(tuple, triangles[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2).tolist()))
    return len(set(edges)) == len(edges) and set(edges) == {edge[::-1] for edge in edges}


def test_the_surface_of_noise_is_closed():
    points, triangles = zero_surface(np.random.default_rng(0).normal(-0.7, 1, (9, 8, 7)))
    assert is_closed(triangles) and np.linalg.det(points[triangles]).sum() > 0


@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 1, 0)], ids=["as stored", "mirrored, slices first"])
def test_closed_surfaces_lie_on_the_labels_and_move_with_the_tissue(tmp_path, monkeypatch, axes):
    without_drawing(monkeypatch)
    result = known_result(beat=BEAT, heart_rate=50)
    # A pull-back of 2 mm to the right for each frame: the tissue moves to the left, which is +x in LPS.
    result.displacement.vectors[..., 0] = 2 * np.arange(3)
    ed = replace(result.ed, voxels=result.ed.voxels.transpose(axes), affine=result.ed.affine[:, [*axes, 3]])
    result = replace(result, ed=ed, cine=result.cine.transpose(*axes, 3), labels=result.labels.transpose(*axes, 3))
    result.save(tmp_path, exports="mesh")
    for name, label in {"lv_cavity": LV, "lv_myocardium": MYOCARDIUM, "rv_cavity": RV}.items():
        series = json.loads((tmp_path / "meshes" / f"{name}.vtk.series").read_text())["files"]
        assert [entry["time"] for entry in series] == [0, 0.4, 0.8]
        (points, triangles, title), (moved, same, later) = (
            read(tmp_path / "meshes" / series[t]["name"]) for t in (0, 2)
        )
        assert is_closed(triangles) and np.array_equal(triangles, same)
        assert np.allclose(moved - points, [4, 0, 0], atol=0.02)
        assert title.startswith("MEASURED") and later.startswith("SYNTHETIC")
        voxels = transformed(ed.affine, np.argwhere(result.labels[..., 0] == label)) * [-1, -1, 1]
        volumes = np.linalg.det(points[triangles]) / 6000
        assert volumes.sum() == pytest.approx(len(voxels) * ed.voxel_volume_ml, rel=0.05)
        assert np.allclose(volumes @ points[triangles].sum(1) / 4 / volumes.sum(), voxels.mean(0), atol=1)


def test_an_absent_rv_has_no_files_and_unknown_times_count_frames(tmp_path):
    result = known_result(beat=small_beat(2))
    write_meshes(folder := tmp_path / "meshes", replace(result, labels=result.labels * (result.labels != RV)), None)
    assert [entry["time"] for entry in json.loads((folder / "lv_cavity.vtk.series").read_text())["files"]] == [0, 1]
    assert not list(folder.glob("rv*"))
