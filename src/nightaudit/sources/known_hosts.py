"""Verify SFTP host keys. By default, fsspec sends the password to any server that responds."""

from pathlib import Path

import paramiko

from nightaudit.paths import path_exists
from nightaudit.sources.source import Source


class KnownHostsPolicy(paramiko.MissingHostKeyPolicy):
    """Accepts only the host keys in ~/.ssh/known_hosts, as `ssh` does."""

    def __init__(self, source: Source) -> None:
        self.source = source

    def missing_host_key(self, client: paramiko.SSHClient, hostname: str, key: paramiko.PKey) -> None:
        known_hosts_path = Path.home() / ".ssh/known_hosts"
        if not (
            path_exists(known_hosts_path) and paramiko.HostKeys(str(known_hosts_path)).check(hostname, key)
        ):
            client.close()
            raise self.source.make_error(
                f"the key of {hostname} is not in {known_hosts_path}",
                "Connect once with `sftp` as the same user, to check the key and add it.",
            )
