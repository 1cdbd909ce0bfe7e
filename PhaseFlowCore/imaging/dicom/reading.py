"""DICOM in."""

from pathlib import Path

from PhaseFlowCore.imaging.assembly import LPS_TO_RAS, assemble
from PhaseFlowCore.imaging.dicom.choice import choose_stack
from PhaseFlowCore.imaging.dicom.files import find_planes, lenient
from PhaseFlowCore.imaging.dicom.grid import lay_on_grid
from PhaseFlowCore.imaging.dicom.phases import align_phases
from PhaseFlowCore.imaging.dicom.source import source_of
from PhaseFlowCore.imaging.dicom.views import is_synthetic
from PhaseFlowCore.imaging.stack import Cine, Stack


def read_dicom(path: Path, series: str) -> Stack | Cine:
    """Voxels are (column, row, slice[, phase]), with the slices ascending along the images' normal."""
    with lenient():
        planes, file_warnings = find_planes(path.parent if path.name.upper() == "DICOMDIR" else path)
        stack, choice_warnings = choose_stack(planes, series)
        table, heart_rate, phase_warnings = align_phases(stack)
        grid = lay_on_grid(table)
        source = source_of(grid.sources)

    warnings = [*choice_warnings, *file_warnings, *phase_warnings, *grid.warnings]
    if repeated := sum(one.was_repeated for one in stack):
        warnings.append(f"Slices that were acquired more than once were taken from their last acquisition: {repeated}.")
    if path.is_file() and len(planes) == 1:
        warnings.append("This DICOM file holds one image; give its folder to read the whole stack.")
    voxels = grid.voxels if grid.voxels.shape[3] > 1 else grid.voxels[..., 0]
    return assemble(
        voxels,
        LPS_TO_RAS @ grid.affine,
        heart_rate=heart_rate,
        warnings=warnings,
        dicom_source=source,
        synthetic=is_synthetic(stack[0].first),
    )
