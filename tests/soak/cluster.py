"""The sandbox as root on its controller sees it: /proc has its processes there, and no others."""

import contextlib
import json
import os
import pwd
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

SANDBOX = Path(os.environ["SLURM_CONF"]).parent.parent
NODES = ("n1", "n2", "n3", "n4")
USERS = ("bbuser", "bbother")
TIMEOUT_SECONDS = 240


class SoakError(Exception):
    """Something that must hold does not."""


def expect(holds: bool, otherwise: str) -> None:
    if not holds:
        raise SoakError(otherwise)


def eventually(complaint: Callable[[], str], interval_seconds: float = 0.5) -> None:
    """Waits until there is nothing to complain of."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while text := complaint():
        expect(time.monotonic() < deadline, f"after {TIMEOUT_SECONDS} s, {text}")
        time.sleep(interval_seconds)


def run(*command: str | Path, user: str = "root", cwd: Path | None = None) -> str:
    account = pwd.getpwnam(user)
    ended = subprocess.run(
        command,
        cwd=cwd,
        env={**os.environ, "USER": user, "LOGNAME": user},
        user=account.pw_uid,
        group=account.pw_gid,
        extra_groups=[],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=TIMEOUT_SECONDS,
        check=False,
    )
    words = " ".join(map(str, command))
    expect(ended.returncode == 0, f"'{words}' failed: {ended.stdout}{ended.stderr}")
    return ended.stdout


def bbctl(*arguments: str, user: str = "root") -> Any:
    return json.loads(run("bbctl", *arguments, "--json", user=user))


def unfit_nodes() -> str:
    """Those that Slurm has drained or marked down, with its reasons."""
    return run("sinfo", "--noheader", "--list-reasons").strip()


@dataclass(frozen=True)
class Process:
    pid: int
    name: str
    host: str

    def descriptors(self) -> list[str]:
        targets = []
        with contextlib.suppress(OSError):
            for link in Path(f"/proc/{self.pid}/fd").iterdir():
                with contextlib.suppress(OSError):
                    targets.append(os.readlink(link))
        return targets

    def figure(self, key: str) -> int:
        """The first number on a line of proc_pid_status(5)."""
        return int(Path(f"/proc/{self.pid}/status").read_text().split(f"\n{key}:")[1].split()[0])


def processes() -> Iterator[Process]:
    """A process that has ended and has not been reaped is on no host."""
    pids = {node: Path(f"/run/{node}.pid").read_text().strip() for node in NODES}
    hosts = {os.readlink(f"/proc/{pid}/ns/net"): node for node, pid in pids.items()}
    for entry in Path("/proc").glob("[0-9]*"):
        host = "no host"
        with contextlib.suppress(OSError):
            host = hosts.get(os.readlink(entry / "ns/net"), "ctl")
        with contextlib.suppress(OSError):
            yield Process(int(entry.name), (entry / "comm").read_text().strip(), host)


def workers_of(buffer: str, user: str) -> list[Process]:
    """`buffer` is how its id begins: a job's id, or 0 for persistent ones, and a dot."""
    found = []
    for process in processes():
        if process.name == "bb-worker" and f"/cistern-{buffer}" in " ".join(process.descriptors()):
            with contextlib.suppress(OSError):
                if process.figure("Uid") == pwd.getpwnam(user).pw_uid:
                    found.append(process)
    return found


def kill(process: Process) -> bool:
    """False if it has ended meanwhile."""
    try:
        os.kill(process.pid, signal.SIGKILL)
    except ProcessLookupError:
        return False
    return True


def worker_restarts(buffer: str) -> int:
    """How often a bbd has found that a worker of such a buffer had died."""
    logs = [(SANDBOX / f"log/{node}.bbd.log").read_text(errors="replace") for node in NODES]
    lines = (line for log in logs for line in log.splitlines() if "its worker is gone" in line)
    return sum(f"buffer {buffer}" in line for line in lines)
