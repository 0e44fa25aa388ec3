"""Joins the processes of a launch that have neither MPI nor torch.distributed.

Rank 0 listens, and leaves its address and a secret in a file that only the user can read. The
others connect to it.
"""

from __future__ import annotations

import contextlib
import errno
import hashlib
import hmac
import itertools
import json
import os
import secrets
import socket
import struct
import sys
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from ._errors import CheckpointError

_PATIENCE_S = 600.0
_QUIET_S = 20.0
_GREETING_S = 5.0
_POLL_S = 0.05
_LENGTH = struct.Struct("<Q")
_GREETING = struct.Struct("<32sI")

# A launcher's variables for the rank and the size, and those that tell one launch from another.
# The innermost comes first, since one may have been started by the next.
_LAUNCHERS = (
    ("RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT", "TORCHELASTIC_RESTART_COUNT"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "PMIX_NAMESPACE"),
    ("PMI_RANK", "PMI_SIZE", "PMI_JOBID"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_STEP_ID"),
)

_meetings = itertools.count()


@dataclass(frozen=True)
class Launch:
    rank: int
    size: int
    identity: str


def find_launch(environment: Mapping[str, str]) -> Launch | None:
    """None for a process that is on its own."""
    for rank, size, *others in _LAUNCHERS:
        if environment.get(rank, "").isdecimal() and environment.get(size, "").isdecimal():
            names = ("SLURM_JOB_ID", "SLURM_RESTART_COUNT", size, *others)
            identity = repr([environment.get(name) for name in names])
            launch = Launch(int(environment[rank]), int(environment[size]), identity)
            return launch if launch.size > 1 else None
    return None


class Star:
    """A group in which rank 0 has a connection to each of the others."""

    def __init__(self, launch: Launch, links: dict[int, socket.socket]) -> None:
        self.rank = launch.rank
        self.size = launch.size
        self._links = dict(sorted(links.items()))
        for link in links.values():
            link.settimeout(None)
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        os.register_at_fork(after_in_child=self.close)  # Or a child would hide its parent's death.

    def gather(self, message: bytes) -> list[bytes]:
        if self.rank == 0:
            return [message, *map(self._receive, self._links)]
        self._send(0, message)
        return []

    def broadcast(self, message: bytes) -> bytes:
        if self.rank != 0:
            return self._receive(0)
        for rank in self._links:
            self._send(rank, message)
        return message

    def is_usable(self) -> bool:
        return all(link.fileno() >= 0 for link in self._links.values())

    def close(self) -> None:
        for link in self._links.values():
            link.close()

    def _send(self, rank: int, message: bytes) -> None:
        with self._link_to(rank) as link:
            link.sendall(_LENGTH.pack(len(message)) + message)

    def _receive(self, rank: int) -> bytes:
        with self._link_to(rank) as link:
            return _read(link, *_LENGTH.unpack(_read(link, _LENGTH.size)))

    @contextlib.contextmanager
    def _link_to(self, rank: int) -> Iterator[socket.socket]:
        try:
            yield self._links[rank]
        except OSError as error:
            self.close()  # So that the others learn of it.
            raise CheckpointError(errno.ENOTCONN, f"rank {rank} has left the checkpoint") from error


def meet(launch: Launch, directory: str) -> Star:
    """`directory` is one that all ranks see."""
    digest = hashlib.sha256(f"{launch.identity} {next(_meetings)}".encode()).hexdigest()
    note = Path(directory, f".cistern-meeting-{digest[:16]}")
    try:
        return Star(launch, _host(launch, note) if launch.rank == 0 else _visit(launch, note))
    except CheckpointError:
        raise
    except OSError as error:
        raise CheckpointError(
            error.errno, f"the ranks cannot meet in {directory!r}: {error.strerror}"
        ) from error


def _host(launch: Launch, note: Path) -> dict[int, socket.socket]:
    secret = secrets.token_bytes(32)
    links: dict[int, socket.socket] = {}
    both = socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both else socket.AF_INET
    with socket.create_server(
        ("", 0), family=family, backlog=launch.size, dualstack_ipv6=both
    ) as listener:
        listener.settimeout(1)
        note.parent.mkdir(parents=True, exist_ok=True)
        note.unlink(missing_ok=True)
        with open(os.open(note, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
            json.dump([socket.gethostname(), listener.getsockname()[1], secret.hex()], file)
        try:
            patience = _patience(launch)
            while len(links) < launch.size - 1:
                next(patience)
                with contextlib.suppress(TimeoutError, ConnectionError):
                    _admit(listener.accept()[0], secret, links)
        finally:
            note.unlink(missing_ok=True)
    return links


def _admit(link: socket.socket, secret: bytes, links: dict[int, socket.socket]) -> None:
    with link:
        link.settimeout(_GREETING_S)
        shown, rank = _GREETING.unpack(_read(link, _GREETING.size))
        if hmac.compare_digest(shown, secret) and rank not in links:
            link.sendall(hashlib.sha256(secret).digest())
            links[rank] = link.dup()


def _visit(launch: Launch, note: Path) -> dict[int, socket.socket]:
    patience = _patience(launch)
    while True:
        next(patience)
        # The note may be missing, half written, or left by a launch that was killed.
        with contextlib.suppress(OSError, ValueError):
            os.listdir(note.parent)  # NFS then forgets that it was missing.
            host, port, digits = json.loads(note.read_text())
            secret = bytes.fromhex(digits)
            address = ("localhost" if host == socket.gethostname() else host, port)
            with socket.create_connection(address, _PATIENCE_S) as link:
                link.sendall(_GREETING.pack(secret, launch.rank))
                if _read(link, 32) == hashlib.sha256(secret).digest():
                    return {0: link.dup()}
        time.sleep(_POLL_S)


def _patience(launch: Launch) -> Iterator[None]:
    advice = (
        f"the {launch.size} processes of this launch open a checkpoint together, at one "
        "destination; pass group=cistern.ALONE for one of this process's own"
    )
    begun = time.monotonic()
    while time.monotonic() - begun < _QUIET_S:
        yield
    print(f"cistern: rank {launch.rank} is waiting: {advice}", file=sys.stderr)
    while time.monotonic() - begun < _PATIENCE_S:
        yield
    raise CheckpointError(errno.ETIMEDOUT, f"some ranks never came: {advice}")


def _read(link: socket.socket, length: int) -> bytes:
    data = bytearray()
    while len(data) < length:
        piece = link.recv(min(length - len(data), 1 << 20))
        if not piece:
            raise ConnectionResetError(errno.ECONNRESET, "the connection was closed")
        data += piece
    return bytes(data)
