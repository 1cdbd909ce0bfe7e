"""Open an image, whatever its format."""

from os import PathLike

import nibabel as nib
import numpy as np

from PhaseFlowCore.imaging.stack import Cine, Stack


def read_stack(path: str | PathLike[str]) -> Stack | Cine:
    image = nib.load(path)
    affine = image.affine.copy()
    affine[:3, :3] *= np.array(image.header.get_zooms()[:3]) / np.linalg.norm(affine[:3, :3], axis=0)
    voxels = np.asarray(image.dataobj)
    return (Cine if voxels.ndim == 4 else Stack)(voxels, affine)
