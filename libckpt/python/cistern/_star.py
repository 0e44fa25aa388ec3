"""A group in which rank 0 has a TCP connection to each of the other ranks.

Rank 0 listens only until all have connected, and accepts only those that send its secret.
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

_TIMEOUT_S = 600.0
_WARN_AFTER_S = 20.0
_HANDSHAKE_TIMEOUT_S = 5.0
_POLL_S = 0.05
_LENGTH = struct.Struct("<Q")
_HANDSHAKE = struct.Struct("<32sI")


class ConnectInfo(NamedTuple):
    """What a rank needs in order to connect to rank 0. The secret is in hexadecimal."""

    host: str
    port: int
    secret: str


class Star:
    """One rank's connections. It implements `Group` of _groups.py."""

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
        """Yields the socket to `rank`, and closes all connections after any exception.

        The ranks are then out of step, and closing makes the others fail too.
        """
        try:
            yield self._links[rank]
        except BaseException as error:
            self.close()
            if isinstance(error, CheckpointError) or not isinstance(error, OSError):
                raise
            raise CheckpointError(errno.ENOTCONN, f"rank {rank} has left the checkpoint") from error


_stars: weakref.WeakSet[Star] = weakref.WeakSet()


def _close_in_child() -> None:
    """Closes a forked child's sockets, which would hide its parent's death from the other ranks."""
    for star in _stars:
        star.close()


os.register_at_fork(after_in_child=_close_in_child)


def accept_ranks(
    size: int, publish: Callable[[ConnectInfo], AbstractContextManager[object]]
) -> Star:
    """Runs on rank 0, and returns once all the other ranks have connected.

    `publish` returns a context manager, during which the other ranks can get the ConnectInfo.
    """
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < 2 * size:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(soft + size, hard), hard))
    secret = secrets.token_bytes(32)
    links: dict[int, socket.socket] = {}
    both = socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both else socket.AF_INET
    with (
        socket.create_server(("", 0), family=family, backlog=size, dualstack_ipv6=both) as listener,
        publish(ConnectInfo(socket.gethostname(), listener.getsockname()[1], secret.hex())),
    ):
        listener.settimeout(1)
        retries = _retries(0, size)
        while len(links) < size - 1:
            next(retries)
            with contextlib.suppress(TimeoutError, ConnectionError):
                _authenticate(listener.accept()[0], secret, links)
    return Star(0, size, links)


def connect_to_rank_0(rank: int, size: int, look_up: Callable[[], ConnectInfo]) -> Star:
    """Runs on the other ranks. It retries while `look_up` fails or gives a stale address."""
    retries = _retries(rank, size)
    while True:
        next(retries)
        with contextlib.suppress(OSError, ValueError):
            name, port, digits = look_up()
            secret = bytes.fromhex(digits)
            address = ("localhost" if name == socket.gethostname() else name, port)
            with socket.create_connection(address, _TIMEOUT_S) as link:
                link.sendall(_HANDSHAKE.pack(secret, rank))
                if _read(link, 32) == hashlib.sha256(secret).digest():
                    return Star(rank, size, {0: link.dup()})
        time.sleep(_POLL_S)


def _authenticate(link: socket.socket, secret: bytes, links: dict[int, socket.socket]) -> None:
    with link:
        link.settimeout(_HANDSHAKE_TIMEOUT_S)
        sent_secret, rank = _HANDSHAKE.unpack(_read(link, _HANDSHAKE.size))
        if hmac.compare_digest(sent_secret, secret) and rank not in links:
            link.sendall(hashlib.sha256(secret).digest())
            links[rank] = link.dup()


def _retries(rank: int, size: int) -> Iterator[None]:
    """Yields once for each retry. It warns after 20 s, and raises ETIMEDOUT after 10 minutes."""
    advice = (
        f"all {size} processes open a checkpoint together, at one destination, and reach rank 0 by "
        "its host's name; pass group=cistern.ALONE for one of this process's own"
    )
    begun = time.monotonic()
    while time.monotonic() - begun < _WARN_AFTER_S:
        yield
    print(f"cistern: rank {rank} is waiting: {advice}", file=sys.stderr)
    while time.monotonic() - begun < _TIMEOUT_S:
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
