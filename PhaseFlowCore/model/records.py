"""Dataclasses of arrays as JSON files, for the parts of a model that are not networks."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from PhaseFlowCore.errors import InputError

Record = TypeVar("Record")


def record_bytes(record: Any) -> bytes:
    lines = (f'"{name}": {json.dumps(np.round(array, 6).tolist())}' for name, array in asdict(record).items())
    return ("{\n" + ",\n".join(lines) + "\n}\n").encode()


def load_record(kind: type[Record], path: Path) -> Record:
    try:
        arrays = {name: np.array(values, float) for name, values in json.loads(path.read_bytes()).items()}
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise ValueError("not finite")
        return kind(**arrays)
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is missing or damaged; copy the model folder again.") from error
