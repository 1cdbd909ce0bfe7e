"""Tell a machine that has run out of something from a fault of ours or of a file's. No torch."""

import errno

# torch raises a plain RuntimeError for the CPU's memory, and for that of a GPU's libraries.
_OUT_OF_MEMORY = ("out of memory", "not enough memory", "can't allocate memory", "bad_alloc", "alloc_failed")


def is_disk_full(error: BaseException) -> bool:
    # pydicom raises a new error, without the number, from the system's.
    causes = (error, error.__cause__)
    return any(isinstance(cause, OSError) and cause.errno in (errno.ENOSPC, errno.EDQUOT) for cause in causes)


def is_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, RuntimeError):
        return any(phrase in str(error).lower() for phrase in _OUT_OF_MEMORY)
    return isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno == errno.ENOMEM)
