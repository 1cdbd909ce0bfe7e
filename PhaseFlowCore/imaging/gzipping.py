"""One gzip stream of a cine's frames, in which what no frame changes is compressed only once."""

import struct
import zlib
from itertools import pairwise
from typing import BinaryIO

import numpy as np

_BLOCK_BYTES = 4096
_HEADER = b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x04\xff"  # no name and no date, so equal voxels give equal files
_LAST_BLOCK = b"\x03\x00"


def write_gzipped(file: BinaryIO, values: np.ndarray, prefix: bytes = b"") -> None:
    """`prefix`, then (..., t) `values` with the first axis fastest."""
    frames = np.moveaxis(values, -1, 0)
    # Noise hardly repeats, so searching for more than runs wastes time. Doubles are mostly a few scaled whole numbers.
    strategy = zlib.Z_RLE if values.itemsize < 8 else zlib.Z_DEFAULT_STRATEGY
    stretches, still = _stretches(frames), dict[int, bytes]()
    checksum = zlib.crc32(prefix)
    file.write(_HEADER + _deflated(memoryview(prefix), strategy))
    for frame in frames:
        content = _bytes_of(frame).data
        checksum = zlib.crc32(content, checksum)
        pieces = []
        for start, stop, changes in stretches:
            pieces.append(still.get(start) or _deflated(content[start:stop], strategy))
            if not changes:
                still[start] = pieces[-1]
        file.write(b"".join(pieces))
    file.write(_LAST_BLOCK + struct.pack("<II", checksum, (len(prefix) + values.nbytes) % 2**32))


def _stretches(frames: np.ndarray) -> list[tuple[int, int, bool]]:
    """A frame's bytes from start to stop, and whether any frame differs there."""
    first = _bytes_of(frames[0])
    differs = np.zeros(-(-first.size // _BLOCK_BYTES) * _BLOCK_BYTES, bool)
    for frame in frames[1:]:
        differs[: first.size] |= _bytes_of(frame) != first
    blocks = np.asarray(differs.reshape(-1, _BLOCK_BYTES).any(1))
    edges = [0, *(np.flatnonzero(np.diff(blocks)) + 1).tolist(), len(blocks)]
    return [(start * _BLOCK_BYTES, stop * _BLOCK_BYTES, bool(blocks[start])) for start, stop in pairwise(edges)]


def _bytes_of(frame: np.ndarray) -> np.ndarray:
    return frame.ravel(order="F").view(np.uint8)


def _deflated(content: memoryview, strategy: int) -> bytes:
    """Whole deflate blocks that refer to nothing before them, and so may stand anywhere in a stream."""
    compressor = zlib.compressobj(1, wbits=-zlib.MAX_WBITS, strategy=strategy)
    return compressor.compress(content) + compressor.flush(zlib.Z_SYNC_FLUSH)
