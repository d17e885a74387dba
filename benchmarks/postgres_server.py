"""A throwaway PostgreSQL server and a throwaway PgBouncer on loopback, for the tests and the benchmarks."""

import os
import pwd
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

MISSING = "PostgreSQL's server is not installed: `apt install postgresql`, or put its pg_ctl on the PATH"
MISSING_POOLER = "PgBouncer is not installed: `apt install pgbouncer`, or put it on the PATH"


def find_programs() -> Path | None:
    """The folder of `pg_ctl`, which Debian keeps off the PATH."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))
    found = shutil.which("pg_ctl") or (debian[-1] if debian else None)
    return Path(found).resolve().parent if found else None


def find_pgbouncer() -> str | None:
    return shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer")


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def _process_options(folder: Path) -> dict[str, Any]:
    """How to run a program in `folder`. Neither runs as root, so root hands the folder to another user."""
    if os.geteuid() != 0:
        return {"cwd": folder}
    user = pwd.getpwnam("nobody")
    for path in (folder, *folder.iterdir()):
        os.chown(path, user.pw_uid, user.pw_gid)
    return {"cwd": folder, "user": user.pw_uid, "group": user.pw_gid}


class Server:
    def __init__(self, programs: Path, folder: Path, settings: dict[str, object]) -> None:
        self.programs, self._folder = programs.absolute(), folder
        self.password, self.port = secrets.token_hex(12), _free_port()
        self.url = f"postgresql://agent:{self.password}@127.0.0.1:{self.port}/postgres"
        self._create({"port": self.port, "listen_addresses": "127.0.0.1", **settings})

    def start(self) -> None:
        self._run("pg_ctl", "start", "--wait", "--log", "log")

    def stop(self, *, crash: bool = False) -> None:
        self._run("pg_ctl", "stop", "--wait", "--mode", "immediate" if crash else "fast")

    def become_standby(self) -> None:
        """Restart as a standby that has no primary."""
        self.stop()
        (self._folder / "data" / "standby.signal").touch()
        self.start()

    def promote(self) -> None:
        self._run("pg_ctl", "promote", "--wait")

    @property
    def running(self) -> bool:
        return (self._folder / "data" / "postmaster.pid").exists()

    def _create(self, settings: dict[str, object]) -> None:
        (self._folder / "password").write_text(self.password)
        account = "--username=agent", "--pwfile=password", "--auth=scram-sha-256"
        self._run("initdb", *account, "--encoding=UTF8", "--locale=C", "--no-sync")
        with (self._folder / "data" / "postgresql.conf").open("a") as file:
            for name, value in {"unix_socket_directories": "", **settings}.items():
                file.write(f"{name} = '{value}'\n")

    def _run(self, program: str, *arguments: str) -> None:
        done = subprocess.run(
            [self.programs / program, *arguments, "--pgdata", self._folder / "data"],
            capture_output=True,
            text=True,
            **_process_options(self._folder),
        )
        if done.returncode:
            log = self._folder / "log"
            raise RuntimeError(f"{program} failed: {done.stderr}{log.read_text() if log.exists() else ''}")


class Pooler:
    """PgBouncer in transaction mode, in front of `server`."""

    def __init__(self, program: str, folder: Path, server: Server, settings: dict[str, object]) -> None:
        self._program, self._folder, self.port = program, folder, _free_port()
        self.url = server.url.replace(f":{server.port}/", f":{self.port}/")
        place = {"listen_addr": "127.0.0.1", "listen_port": self.port, "unix_socket_dir": ""}
        login = {"auth_type": "scram-sha-256", "auth_file": "users"}
        settings = {**place, **login, "pool_mode": "transaction", **settings}
        lines = ["[databases]", f"* = host=127.0.0.1 port={server.port}", "[pgbouncer]"]
        lines += [f"{name} = {value}" for name, value in settings.items()]
        (folder / "pgbouncer.ini").write_text("\n".join(lines) + "\n")
        (folder / "users").write_text(f'"agent" "{server.password}"\n')

    def start(self) -> None:
        with (self._folder / "log").open("a") as log:
            command = [self._program, "pgbouncer.ini"]
            self._process = subprocess.Popen(command, stderr=log, **_process_options(self._folder))
        while self._process.poll() is None:
            with suppress(ConnectionError), socket.create_connection(("127.0.0.1", self.port)):
                return
            time.sleep(0.01)
        raise RuntimeError(f"pgbouncer failed: {(self._folder / 'log').read_text()}")

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()


@contextmanager
def throwaway_pooler(server: Server, **settings: object) -> Iterator[Pooler]:
    program = find_pgbouncer()
    if program is None:
        raise SystemExit(MISSING_POOLER)
    with tempfile.TemporaryDirectory(prefix="flymem-pgbouncer-") as folder:
        pooler = Pooler(program, Path(folder), server, settings)
        pooler.start()
        try:
            yield pooler
        finally:
            pooler.stop()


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
