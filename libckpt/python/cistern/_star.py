"""A group in which rank 0 has a TCP connection to each of the others.

It listens only until all have come, and lets in only those who show the secret of its invitation.
"""

from __future__ import annotations

import contextlib
import errno
import hashlib
import hmac
import os
import resource
import secrets
import socket
import struct
import sys
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import NamedTuple

from ._errors import CheckpointError

_PATIENCE_S = 600.0
_QUIET_S = 20.0
_GREETING_S = 5.0
_POLL_S = 0.05
_LENGTH = struct.Struct("<Q")
_GREETING = struct.Struct("<32sI")


class Invitation(NamedTuple):
    host: str
    port: int
    secret: str


class Star:
    def __init__(self, rank: int, size: int, links: dict[int, socket.socket]) -> None:
        self.rank = rank
        self.size = size
        self._links = dict(sorted(links.items()))
        for link in links.values():
            link.settimeout(None)
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        _stars.add(self)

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
        """After any interruption the ranks are out of step, and closing tells the others."""
        try:
            yield self._links[rank]
        except BaseException as error:
            self.close()
            if isinstance(error, CheckpointError) or not isinstance(error, OSError):
                raise
            raise CheckpointError(errno.ENOTCONN, f"rank {rank} has left the checkpoint") from error


_stars: weakref.WeakSet[Star] = weakref.WeakSet()


def _close_in_child() -> None:
    """Or it would hide its parent's death."""
    for star in _stars:
        star.close()


os.register_at_fork(after_in_child=_close_in_child)


def host(size: int, show: Callable[[Invitation], AbstractContextManager[object]]) -> Star:
    """Rank 0's part. `show` makes the invitation known, for as long as it is needed."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < 2 * size:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(soft + size, hard), hard))
    secret = secrets.token_bytes(32)
    links: dict[int, socket.socket] = {}
    both = socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both else socket.AF_INET
    with (
        socket.create_server(("", 0), family=family, backlog=size, dualstack_ipv6=both) as listener,
        show(Invitation(socket.gethostname(), listener.getsockname()[1], secret.hex())),
    ):
        listener.settimeout(1)
        patience = _patience(0, size)
        while len(links) < size - 1:
            next(patience)
            with contextlib.suppress(TimeoutError, ConnectionError):
                _admit(listener.accept()[0], secret, links)
    return Star(0, size, links)


def visit(rank: int, size: int, look: Callable[[], Invitation]) -> Star:
    """Another rank's part. It looks again while `look` fails, or gives a stale invitation."""
    patience = _patience(rank, size)
    while True:
        next(patience)
        with contextlib.suppress(OSError, ValueError):
            name, port, digits = look()
            secret = bytes.fromhex(digits)
            address = ("localhost" if name == socket.gethostname() else name, port)
            with socket.create_connection(address, _PATIENCE_S) as link:
                link.sendall(_GREETING.pack(secret, rank))
                if _read(link, 32) == hashlib.sha256(secret).digest():
                    return Star(rank, size, {0: link.dup()})
        time.sleep(_POLL_S)


def _admit(link: socket.socket, secret: bytes, links: dict[int, socket.socket]) -> None:
    with link:
        link.settimeout(_GREETING_S)
        shown, rank = _GREETING.unpack(_read(link, _GREETING.size))
        if hmac.compare_digest(shown, secret) and rank not in links:
            link.sendall(hashlib.sha256(secret).digest())
            links[rank] = link.dup()


def _patience(rank: int, size: int) -> Iterator[None]:
    advice = (
        f"all {size} processes open a checkpoint together, at one destination, and reach rank 0 by "
        "its host's name; pass group=cistern.ALONE for one of this process's own"
    )
    begun = time.monotonic()
    while time.monotonic() - begun < _QUIET_S:
        yield
    print(f"cistern: rank {rank} is waiting: {advice}", file=sys.stderr)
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
