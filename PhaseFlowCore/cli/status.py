"""Exit statuses."""

import errno

DONE, FAILED, BAD_INPUT = 0, 1, 2
DISK_FULL = (errno.ENOSPC, errno.EDQUOT)
