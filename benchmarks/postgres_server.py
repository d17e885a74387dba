"""A throwaway PostgreSQL server on loopback, for the tests and the benchmarks."""

import os
import pwd
import secrets
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

MISSING = "PostgreSQL's server is not installed: `apt install postgresql`, or put its pg_ctl on the PATH"


def find_programs() -> Path | None:
    """The folder of `pg_ctl`, which Debian keeps off the PATH."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))
    found = shutil.which("pg_ctl") or (debian[-1] if debian else None)
    return Path(found).resolve().parent if found else None


class Server:
    def __init__(self, programs: Path, folder: Path, settings: dict[str, object]) -> None:
        self._programs, self._folder = programs.absolute(), folder
        # PostgreSQL refuses to run as root.
        self._user = pwd.getpwnam("nobody") if os.geteuid() == 0 else None
        self.password = secrets.token_hex(12)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.url = f"postgresql://agent:{self.password}@127.0.0.1:{self.port}/postgres"
        self._create({"port": self.port, "listen_addresses": "127.0.0.1", **settings})

    def start(self) -> None:
        self._run("pg_ctl", "start", "--wait", "--log", "log")

    def stop(self, *, crash: bool = False) -> None:
        self._run("pg_ctl", "stop", "--wait", "--mode", "immediate" if crash else "fast")

    @property
    def running(self) -> bool:
        return (self._folder / "data" / "postmaster.pid").exists()

    def _create(self, settings: dict[str, object]) -> None:
        (self._folder / "password").write_text(self.password)
        if self._user:
            for path in (self._folder, self._folder / "password"):
                os.chown(path, self._user.pw_uid, self._user.pw_gid)
        account = "--username=agent", "--pwfile=password", "--auth=scram-sha-256"
        self._run("initdb", *account, "--encoding=UTF8", "--locale=C", "--no-sync")
        with (self._folder / "data" / "postgresql.conf").open("a") as file:
            for name, value in {"unix_socket_directories": "", **settings}.items():
                file.write(f"{name} = '{value}'\n")

    def _run(self, program: str, *arguments: str) -> None:
        done = subprocess.run(
            [self._programs / program, *arguments, "--pgdata", self._folder / "data"],
            cwd=self._folder,
            user=self._user and self._user.pw_uid,
            group=self._user and self._user.pw_gid,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            log = self._folder / "log"
            raise RuntimeError(f"{program} failed: {done.stderr}{log.read_text() if log.exists() else ''}")


@contextmanager
def throwaway_server(programs: Path | None = None, **settings: object) -> Iterator[Server]:
    programs = programs or find_programs()
    if programs is None:
        raise SystemExit(MISSING)
    with tempfile.TemporaryDirectory(prefix="flymem-postgres-") as folder:
        server = Server(programs, Path(folder), settings)
        try:
            server.start()
            yield server
        finally:
            if server.running:
                server.stop(crash=True)
