"""DICOM in."""

from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from PhaseFlowCore.imaging.assembly import LPS_TO_RAS, assemble
from PhaseFlowCore.imaging.dicom.choice import choose_stack, describe
from PhaseFlowCore.imaging.dicom.files import found_planes
from PhaseFlowCore.imaging.dicom.phases import Table, table_of
from PhaseFlowCore.imaging.dicom.slices import phase_count
from PhaseFlowCore.imaging.dicom.source import DicomSource, source_of
from PhaseFlowCore.imaging.dicom.timing import timing_of
from PhaseFlowCore.imaging.dicom.volume import volume_of
from PhaseFlowCore.imaging.stack import Cine, Stack
from PhaseFlowCore.notices import Notice

Paths = Iterable[str | PathLike[str]]


@dataclass(frozen=True)
class DicomStack:
    description: str
    """Such as "series 5-16 (12 slices, 25 phases)". It holds no identifier."""
    files: tuple[Path, ...]
    phases: int


def list_stacks(paths: Paths) -> list[DicomStack]:
    """The usable stacks in these files or folders, the best first. Raises InputError, with the cause, if none is."""
    with found_planes(map(Path, paths)) as (planes, _):
        return [
            DicomStack(
                describe(stack),
                tuple(sorted({plane.file.path for one in stack for plane in one.planes})),
                phase_count(stack),
            )
            for stack in choose_stack(planes, "").stacks
        ]


def read_dicom(paths: Paths, series: str = "") -> Stack | Cine:
    """The best stack in these files, zips or folders."""
    files = [Path(path) for path in paths]
    with found_planes(files) as (planes, file_warnings):
        choice = choose_stack(planes, series)
        warnings = [*choice.warnings, *file_warnings]
        if len(planes) == 1 and files[0].is_file():
            alone = "This DICOM file holds one image; give its folder to read the whole stack."
            warnings.append(Notice("single_image", alone))
        table = table_of(choice.stacks[0])
        return image_of(table, warnings, source_of(table.rows))


def image_of(table: Table, warnings: Iterable[str], source: DicomSource | None = None) -> Stack | Cine:
    """Voxels are (column, row, slice[, phase]), with the slices ascending along the images' normal."""
    volume = volume_of(table.rows)
    timing = timing_of(table, volume.voxels)
    return assemble(
        volume.voxels if volume.voxels.shape[3] > 1 else volume.voxels[..., 0],
        LPS_TO_RAS @ volume.affine,
        **vars(timing) | {"warnings": [*warnings, *table.warnings, *timing.warnings, *volume.warnings]},
        synthetic=any(plane.is_synthetic for planes, _ in table.rows for plane in planes),
        acquired=None if volume.acquired.all() else volume.acquired,
        dicom_source=source,
        height_cm=source and source.height_cm,
        weight_kg=source and source.weight_kg,
    )
