"""Exit statuses."""

import errno

DONE, FAILED, BAD_INPUT = 0, 1, 2


def is_disk_full(error: BaseException) -> bool:
    # pydicom raises a new error, without the number, from the system's.
    causes = (error, error.__cause__)
    return any(isinstance(cause, OSError) and cause.errno in (errno.ENOSPC, errno.EDQUOT) for cause in causes)
