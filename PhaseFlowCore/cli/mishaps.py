"""One sentence for a failure that is no fault of the input's."""

import os
import traceback
from pathlib import Path

from PhaseFlowCore.errors import is_out_of_memory


def out_of_memory(error: BaseException, training: bool = False) -> str:
    less = "lower the stage's batch_size" if training else "ask for fewer frames"
    if any(name in str(error).lower() for name in ("cuda", "cudnn", "cublas")):
        return f"The GPU has not enough memory; {less}, or use --device cpu."
    return f"There is not enough memory; close other programs, or {less}."


def without_names(error: Exception) -> str:
    """An error's own text may hold the name of a DICOM file, and so a patient's. Where it was raised does not."""
    if is_out_of_memory(error):
        return out_of_memory(error)
    if isinstance(error, OSError) and error.errno:
        return f"The system refused to read or write ({os.strerror(error.errno).lower()}); check the paths."
    place = traceback.extract_tb(error.__traceback__)[-1]
    return (
        f"Unexpected {type(error).__name__} in {Path(place.filename).name}, line {place.lineno}; "
        "run this case alone for the details."
    )
