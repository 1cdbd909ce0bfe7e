"""The report's images: all of them for viewer.js, ED and ES for paper, and those that each warning names."""

import io
import zlib
from base64 import b64encode
from math import ceil, sqrt
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from PhaseFlowCore.results.film import CONTOURS, Film
from PhaseFlowCore.results.origins import ABSENT, key_frames
from PhaseFlowCore.results.result import Result
from PhaseFlowCore.results.style import hexadecimal
from PhaseFlowCore.results.summary import WarningDetail, ed_index
from PhaseFlowCore.study.record import REASONS

# The images keep their own resolution, unless they are so fine or so many that the file would grow large.
_LARGEST_SIDE, _SMALLEST_SIDE, _MOST_PIXELS = 192, 48, 8_000_000
_MOST_LINKS = 12
_LABEL_WORDS = {
    "user": "The contours are yours.",
    "propagated": "The contours follow yours on other frames.",
    "interpolated": "The contours are interpolated.",
    "predicted": "The contours are predicted.",
}


class Link(NamedTuple):
    """An image of the result. Without a slice, it is that frame of whichever slice is in view."""

    slice: int | None
    frame: int


def viewer_data(film: Film) -> dict[str, Any]:
    """Return what viewer.js shows. Its lists of images run through the frames of slice 0, then of slice 1, and so on.

    `labels` holds a `grid` of bytes for each image, deflated. `kind` indexes `kinds`, each a tag and a remark.
    """
    result, tags = film.result, film.result.record.tags
    slices, frames = tags.shape
    side = max(min(max(film.shape), _LARGEST_SIDE, int(sqrt(_MOST_PIXELS / tags.size))), _SMALLEST_SIDE)
    size, grid = ([min(length, most) for length in film.shape] for most in (side, 2 * side))
    every, pictures, labels, packer = list(range(frames)), [], b"", zlib.compressobj(3)
    for index in range(slices):
        for grey, tag in zip(film.greys(index, every, size), tags[index], strict=True):
            pictures.append(None if tag == ABSENT else _address(Image.fromarray(grey), quality=85, optimize=True))
        labels += packer.compress(film.labels(index, every, grid).tobytes())
    kinds: dict[tuple[str, str], int] = {}
    described = zip(tags.ravel().tolist(), map(_remark, result.record.cells.ravel()), strict=True)
    kind = [kinds.setdefault(pair, len(kinds)) for pair in described]
    keys = key_frames(result)
    names = {frame: f" ({name})" for name, frame in keys.items()}
    return {
        "pictures": pictures,
        "labels": b64encode(labels + packer.flush()).decode(),
        "grid": grid,
        "contours": [(sum(1 << label for label in members), hexadecimal(ink)) for _, members, ink in CONTOURS],
        "kind": kind,
        "kinds": list(kinds),
        "walls": film.walls,
        "frames": [f"Frame {frame}{names.get(frame, '')}" for frame in every],
        "ed": keys["ED"],
        "es": keys["ES"],
        "first": film.middle,
        "cycleMs": 1000 * result.cycle_s,
    }


def _remark(cell: np.void) -> str:
    if cell["excluded"]:
        doubt = f"Its own image is not used: {REASONS[cell['excluded']]}."
    elif cell["suspect"]:
        doubt = f"{'It was' if cell['origin'] == 'repaired' else 'Suspect:'} {REASONS[cell['suspect']]}."
    else:
        doubt = ""
    return f"{doubt} {_LABEL_WORDS.get(cell['labels'], '')}".strip()


def stills(film: Film) -> list[list[dict[str, Any]]]:
    """Return the pictures of each slice at ED and at ES."""
    keys, tags = key_frames(film.result), film.result.record.tags
    return [
        [
            # Chroma subsampling would grey the thin contours.
            {"phase": phase, "address": _address(picture, quality=70, subsampling=0), "tag": tags[index, frame]}
            for (phase, frame), picture in zip(keys.items(), film.stills(index), strict=True)
        ]
        for index in range(len(tags))
    ]


def mosaic_columns(slices: int) -> int:
    """Return how many slices, each with its ED above its ES, go side by side on the second sheet."""
    return next(count for count in range(4, slices + 5) if 2 * ceil(slices / count) / count <= 0.81)


def links(result: Result, warning: WarningDetail) -> list[Link]:
    """Return the first image that a warning names in each slice, or else its frames. It counts as the input does."""
    record, slices, frames = result.record, warning["slices"], warning["frames"]
    named = np.isin(record.input_frames, frames) if frames else record["input"] != ""
    if not slices:
        return [Link(None, frame) for frame in np.flatnonzero(named.any(0)).tolist()[:_MOST_LINKS] if frames]
    named &= np.isin(record["slice"], slices)
    # Not every frame that is named concerns every slice that is.
    is_doubtful = (record["suspect"] != "") | (record["excluded"] != "")
    rank = named * (1 + 2 * is_doubtful + (np.arange(record.shape[1]) == ed_index(result.summary)))
    return [Link(index, int(rank[index].argmax())) for index in np.flatnonzero(named.any(1)).tolist()[:_MOST_LINKS]]


def _address(picture: Image.Image, **how: Any) -> str:
    picture.save(file := io.BytesIO(), "JPEG", **how)
    return f"data:image/jpeg;base64,{b64encode(file.getvalue()).decode()}"
