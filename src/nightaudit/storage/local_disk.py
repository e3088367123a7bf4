"""Rejects network file systems, on which SQLite's shared-memory write-ahead log can corrupt a database."""

import os
from pathlib import Path

import psutil

from nightaudit.errors import UsageError

_NETWORK_FILE_SYSTEMS = {
    *("nfs", "nfs4", "cifs", "smb3", "smbfs", "afpfs", "afs", "webdav", "davfs", "sshfs"),
    *("ceph", "ceph-fuse", "glusterfs", "lustre", "gpfs", "beegfs"),
    *("s3fs", "mountpoint-s3", "gcsfuse", "blobfuse2", "rclone"),
}


def require_local_disk(directory: Path) -> None:
    """Raise `UsageError` if `directory`, with symbolic links resolved, is on a network file system."""
    real_path = Path(os.path.realpath(directory))
    # A later mount hides an earlier one at the same mount point.
    mounts = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    file_system = next((mounts[path] for path in (real_path, *real_path.parents) if path in mounts), "")
    if file_system.removeprefix("fuse.") in _NETWORK_FILE_SYSTEMS:
        raise UsageError(
            f"{directory} is on a network drive ({file_system}), where its databases could be corrupted. "
            "Nothing was changed.\n"
            "Move that directory to a local disk, and replace it with a symbolic link (`ln -s`). "
            "The inbox and the reports may stay."
        )
