"""Giving a new file the permissions of the one whose place it takes."""

import os
import stat
import sys
from contextlib import suppress
from pathlib import Path

_ACCESS_LIST = "system.posix_acl_access"


def copy_permissions(old: Path, new: Path) -> None:
    """Copy the owner, the group, the mode and Linux's access list, as far as this user may."""
    if sys.platform == "win32":
        return
    status = old.stat()
    mode = status.st_mode & (0o3777 if stat.S_ISDIR(status.st_mode) else 0o777)
    descriptor = os.open(new, os.O_RDONLY | os.O_NOFOLLOW)
    try:
        for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
            with suppress(OSError):  # only root gives a file away, and only a member gives it to a group
                os.fchown(descriptor, owner, group)
        if os.fstat(descriptor).st_gid != status.st_gid:
            mode &= ~0o070 | mode << 3  # another group gets no more than everyone had
        if sys.platform == "linux":
            with suppress(OSError):
                os.removexattr(descriptor, _ACCESS_LIST)
            with suppress(OSError):
                os.setxattr(descriptor, _ACCESS_LIST, os.getxattr(old, _ACCESS_LIST))
        with suppress(OSError):  # FAT has no modes
            os.fchmod(descriptor, mode)
    finally:
        os.close(descriptor)
