"""A real PostgreSQL and a real S3-compatible server, on free ports of the loopback address."""

import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import psutil

HOST = "127.0.0.1"
PASSWORD = "hush-hush-7431"


def find_free_ports(count):
    """Return `count` free ports below the ephemeral range.

    Any outgoing connection could take an ephemeral port before the server binds it.
    """
    ports = set()
    while len(ports) < count:
        with suppress(OSError), socket.create_server((HOST, port := 10_000 + secrets.randbelow(20_000))):
            ports.add(port)
    return list(ports)


def find_program(program):
    """Return the path of `program`, also searching Debian's PostgreSQL directories, which are not on PATH."""
    search_path = [
        os.environ["PATH"],
        *map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)),
    ]
    path = shutil.which(program, path=os.pathsep.join(search_path))
    return path and Path(path).resolve()


class Server:
    user = None

    def __enter__(self):
        self.directory, self.process = Path(tempfile.mkdtemp()), None
        try:
            self.prepare()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        if self.process:
            self.kill()
        shutil.rmtree(self.directory)

    def start(self):
        with (log := self.directory / "log").open("a") as file:
            self.process = psutil.Popen(
                self.command, stdout=file, stderr=file, cwd=self.directory, user=self.user
            )
        deadline = time.monotonic() + 120
        while not self.is_ready():
            assert self.process.poll() is None and time.monotonic() < deadline, log.read_text()[-3000:]
            time.sleep(0.1)
        listening = [
            connection
            for connection in self.process.net_connections()
            if connection.status == psutil.CONN_LISTEN
        ]
        assert {connection.laddr.ip for connection in listening} == {HOST}

    def send_signal(self, signal_number):
        """Send `signal_number` to the server and its child processes."""
        with suppress(psutil.NoSuchProcess):
            for process in self.process, *self.process.children():
                with suppress(psutil.NoSuchProcess):
                    process.send_signal(signal_number)

    def kill(self):
        self.send_signal(signal.SIGCONT)
        self.send_signal(self.fatal_signal)
        self.process.wait()


class Postgres(Server):
    program = "initdb"
    # SIGQUIT terminates all processes immediately, like a crash, but frees their shared memory.
    fatal_signal = signal.SIGQUIT
    # PostgreSQL refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None

    def prepare(self):
        (self.port,), initdb, data = find_free_ports(1), find_program("initdb"), self.directory / "data"
        (self.directory / "password").write_text(PASSWORD)
        for path in (self.directory, self.directory / "password") if self.user else ():
            shutil.chown(path, self.user)
        options = ["--username=audit", "--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8"]
        options += ["--no-locale", "--no-sync"]
        subprocess.run(
            [initdb, data, *options], cwd=self.directory, user=self.user, check=True, capture_output=True
        )
        self.command = [
            initdb.with_name("postgres"),
            "-D",
            data,
            "-h",
            HOST,
            "-p",
            str(self.port),
            "-k",
            "",
            "-F",
        ]
        self.url = f"postgresql://audit:{PASSWORD}@{HOST}:{self.port}/postgres"

    def is_ready(self):
        import psycopg

        with suppress(psycopg.OperationalError), psycopg.connect(self.url, connect_timeout=5):
            return True

    def load_table(self, table, columns, rows):
        """Recreate `table` and copy the frame `rows` into it.

        Columns that `rows` lacks get their defaults.
        """
        import psycopg

        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(f"DROP TABLE IF EXISTS {table}; CREATE TABLE {table} ({columns})")
            with connection.cursor().copy(
                f"COPY {table} ({', '.join(rows)}) FROM STDIN (FORMAT csv)"
            ) as copy:
                copy.write(rows.to_csv(index=False, header=False))


class Seaweed(Server):
    program = "weed"
    fatal_signal = signal.SIGKILL
    bucket = "risk"

    def prepare(self):
        names = [
            f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
        ]
        ports = dict(zip(names, find_free_ports(len(names)), strict=True))
        permissions = {"audit": ["Admin"], "reader": ["Read:risk/open/*", "List:risk/open/*"]}
        identities = [
            {"name": name, "credentials": [{"accessKey": name, "secretKey": PASSWORD}], "actions": actions}
            for name, actions in permissions.items()
        ]
        (self.directory / "s3.json").write_text(json.dumps({"identities": identities}))
        options = ports | {
            "ip": HOST,
            "ip.bind": HOST,
            "master.telemetry": "false",
            "dir": self.directory,
            "master.volumeSizeLimitMB": 100,
            "volume.max": 50,
            "filer.localSocket": self.directory / "filer.sock",
            "s3.localSocket": self.directory / "s3.sock",
            "s3.config": "s3.json",
            "s3.port.iceberg": 0,
        }
        self.command = [
            find_program("weed"),
            "server",
            "-s3",
            *(f"-{name}={value}" for name, value in options.items()),
        ]
        self.port = ports["s3.port"]
        self.endpoint = f"http://{HOST}:{self.port}"

    @property
    def environment(self):
        """The client's complete configuration, so that it uses no other endpoint or credentials."""
        return {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ENDPOINT_URL_S3": self.endpoint,
            "AWS_ACCESS_KEY_ID": "audit",
            "AWS_SECRET_ACCESS_KEY": PASSWORD,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        }

    def open_filesystem(self):
        import s3fs

        return s3fs.S3FileSystem(
            key="audit", secret=PASSWORD, endpoint_url=self.endpoint, use_listings_cache=False
        )

    def is_ready(self):
        with (
            suppress(OSError),
            socket.create_connection((HOST, self.port)),
            patch.dict(os.environ, self.environment),
        ):
            self.open_filesystem().makedirs(self.bucket, exist_ok=True)
            # SeaweedFS delays the second write by 15 seconds. In a test it would time out and be stored
            # twice.
            for _ in range(2):
                self.open_filesystem().pipe(f"{self.bucket}/ready", b"yes")
            return True
