"""The surfaces of ED's labels, moved through the beat by the displacement fields, as series for ParaView and Slicer."""

import json
from collections.abc import Iterator
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
from scipy import ndimage

from PhaseFlowCore.geometry.points import tracks, transformed
from PhaseFlowCore.geometry.surfaces import zero_surface
from PhaseFlowCore.imaging.assembly import LPS_TO_RAS
from PhaseFlowCore.results.origins import SOURCE_MARKS
from PhaseFlowCore.results.result import Result
from PhaseFlowCore.results.summary import ed_index
from PhaseFlowCore.study.labels import box_around, signed_distances

_STEP_MM, _SMOOTHING_MM, _MARGIN_PIXELS = 2.0, 1.0, 4


def write_meshes(folder: Path, result: Result, times_s: np.ndarray | None) -> None:
    """Write each structure's surface in every frame. Without the (t,) `times_s`, the series count frames."""
    folder.mkdir()
    ed, frames = ed_index(result.summary), range(result.record.shape[1])
    times = list(frames) if times_s is None else times_s.round(6).tolist()
    marks = [SOURCE_MARKS[result.record.source([ed, frame])] for frame in frames]
    for name, points, triangles in _surfaces(result, ed):
        files = [folder / f"{name}_{frame:03}.vtk" for frame in frames]
        moved = transformed(LPS_TO_RAS, tracks(result.displacement, points))
        for file, mark, frame_points in zip(files, marks, moved, strict=True):
            _write_vtk(file, frame_points, triangles, mark)
        listed = [{"name": file.name, "time": time} for file, time in zip(files, times, strict=True)]
        (folder / f"{name}.vtk.series").write_text(json.dumps({"file-series-version": "1.0", "files": listed}))
        _write_sequence(folder / f"{name}.seq.mrb", files, marks, None if times_s is None else times)


def _surfaces(result: Result, frame: int) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Yield the name, the (n, 3) points in RAS millimetres and the (m, 3) triangles of each structure in `frame`."""
    axis = result.ed.slice_axis
    axes = [axis, *(other for other in range(3) if other != axis)]
    margins = np.array([1, _MARGIN_PIXELS, _MARGIN_PIXELS])
    labels, spacing = np.pad(result.labels[..., frame].transpose(axes), margins[:, None]), result.ed.spacing[axes]
    rows, columns = box_around(labels.max(0) > 0, _MARGIN_PIXELS)
    distances = np.stack([signed_distances(plane[rows, columns]) for plane in labels], 1)
    # An odd number of steps puts a plane on each slice, and none halfway between two, where a structure may end.
    steps = np.array([1 / (spacing[0] // (2 * _STEP_MM) * 2 + 1), *(_STEP_MM / spacing[1:])])
    rv, epicardium, lv = (_resampled(one, steps, _SMOOTHING_MM / spacing) for one in distances)
    corner, affine = np.array([0, rows.start, columns.start]) - margins, result.ed.affine[:, [*axes, 3]]
    for name, values in {"lv_cavity": lv, "lv_myocardium": np.minimum(epicardium, -lv), "rv_cavity": rv}.items():
        if (values > 0).any():
            points, triangles = zero_surface(values)
            is_mirrored = np.linalg.det(affine) < 0
            yield name, transformed(affine, corner + points * steps), triangles[:, ::-1] if is_mirrored else triangles


def _resampled(distances: np.ndarray, steps: np.ndarray, sigmas: np.ndarray) -> np.ndarray:
    """Sample (slices, rows, columns) signed distances at `steps`. A structure ends half a slice past its last one."""
    is_present = (distances > 0).any((1, 2))
    distances = ndimage.gaussian_filter(distances, (0, *sigmas[1:]))
    if (present := np.flatnonzero(is_present)).size:
        for index in np.flatnonzero(~is_present):
            distances[index] = -np.abs(distances[present[np.abs(present - index).argmin()]])
    shape = ((np.array(distances.shape) - 1) / steps).astype(int) + 1
    return ndimage.affine_transform(distances, np.diag(steps), output_shape=tuple(shape), order=1, mode="nearest")


def _write_vtk(path: Path, points: np.ndarray, triangles: np.ndarray, mark: str) -> None:
    """Write VTK's legacy binary format. Slicer reads the coordinate system from its title."""
    header = f"# vtk DataFile Version 3.0\n{mark}. PhaseFlow, in millimetres. SPACE=LPS\nBINARY\nDATASET POLYDATA\n"
    with path.open("wb") as file:
        file.write(f"{header}POINTS {len(points)} float\n".encode() + points.astype(">f4").tobytes())
        file.write(f"\nPOLYGONS {len(triangles)} {4 * len(triangles)}\n".encode())
        file.write(np.insert(triangles, 0, 3, axis=1).astype(">i4").tobytes() + b"\n")


def _write_sequence(path: Path, files: list[Path], marks: list[str], times_s: list[float] | None) -> None:
    """Write a Slicer sequence of models: a zip of the files, with a scene that lists them."""
    name, nodes = path.name.removesuffix(".seq.mrb"), []
    for number, (file, mark) in enumerate(zip(files, marks, strict=True), start=1):
        storage = f"vtkMRMLModelStorageNode{number}"
        nodes += [
            f'<ModelStorage id="{storage}" fileName="Data/{file.name}" coordinateSystem="LPS"/>',
            f'<Model id="vtkMRMLModelNode{number}" name="{file.stem} ({mark})" references="storage:{storage};"/>',
        ]
    index = 'indexName="time" indexUnit="s"' if times_s else 'indexName="frame" indexUnit=""'
    values = ";".join(f"vtkMRMLModelNode{at + 1}:{value}" for at, value in enumerate(times_s or range(len(files))))
    sequence = 'id="vtkMRMLSequenceNodeSequenceIndex" singletonTag="SequenceIndex" name="Sequence"'
    nodes.append(f'<Sequence {sequence} {index} indexType="numeric" indexValues="{values}"/>')
    with ZipFile(path, "w", ZIP_DEFLATED, compresslevel=1) as bundle:
        bundle.writestr(f"{name}/{name}.mrml", "\n".join(['<MRML version="Slicer4.4.0">', *nodes, "</MRML>"]))
        for file in files:
            bundle.write(file, f"{name}/Data/{file.name}")
