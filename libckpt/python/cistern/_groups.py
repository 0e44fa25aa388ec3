"""Chooses the group of processes that checkpoint together, and how their messages travel."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable
from typing import Any, Protocol

from ._launch import find_launch, rendezvous
from ._star import ConnectInfo, accept_ranks, connect_to_rank_0


class Group(Protocol):
    """The collective operations that `_core` needs. The messages are small."""

    rank: int
    size: int

    def gather(self, message: bytes) -> list[bytes]:
        """Returns every rank's message on rank 0, and an empty list on the others."""

    def broadcast(self, message: bytes) -> bytes:
        """Returns rank 0's message on every rank."""

    def is_usable(self) -> bool:
        """Returns False once MPI has been finalised, or the connections have been closed."""

    def close(self) -> None: ...


class _Alone:
    rank = 0
    size = 1

    def gather(self, message: bytes) -> list[bytes]:
        return [message]

    def broadcast(self, message: bytes) -> bytes:
        return message

    def is_usable(self) -> bool:
        return True

    def close(self) -> None:
        pass


ALONE: Group = _Alone()
"""Pass this as `group=` to give a process a checkpoint of its own, however it was launched."""


class _Mpi:
    def __init__(self, mpi: Any, communicator: Any) -> None:
        self._mpi = mpi
        self._process = os.getpid()
        self._communicator = communicator.Dup()
        self.rank: int = communicator.rank
        self.size: int = communicator.size

    def gather(self, message: bytes) -> list[bytes]:
        return self._communicator.gather(message) or []

    def broadcast(self, message: bytes) -> bytes:
        return bytes(self._communicator.bcast(message))

    def is_usable(self) -> bool:
        return not self._mpi.Is_finalized()

    def close(self) -> None:
        if self.is_usable() and self._process == os.getpid():
            self._communicator.Free()


def _through_torch(dist: Any, group: Any) -> Group:
    """Makes a TCP group, and uses PyTorch's process group only to say how to reach rank 0.

    Later messages then need no GPU, hold up none of the training, have no time limit, and outlast
    destroy_process_group.
    """

    def share(info: ConnectInfo | None) -> Any:
        shared = [info]
        dist.broadcast_object_list(shared, dist.get_global_rank(group, 0), group)
        return shared[0]

    rank, size = dist.get_rank(group), dist.get_world_size(group)
    if size == 1:
        return ALONE
    if rank == 0:
        return accept_ranks(size, lambda info: contextlib.nullcontext(share(info)))
    info = share(None)
    return connect_to_rank_0(rank, size, lambda: info)


def choose_group(given: object, shared_directory: Callable[[], str]) -> Group:
    """Returns the group for `group=`. It uses PyTorch or MPI only if the program has started it."""
    dist: Any = sys.modules.get("torch.distributed")
    mpi: Any = sys.modules.get("mpi4py.MPI")
    has_torch = dist is not None and dist.is_available() and dist.is_initialized()
    has_mpi = mpi is not None and mpi.Is_initialized() and not mpi.Is_finalized()
    if has_torch and (given is None or isinstance(given, dist.ProcessGroup)):
        return _through_torch(dist, dist.group.WORLD if given is None else given)
    if has_mpi and isinstance(given, mpi.Intracomm):
        return _Mpi(mpi, given)
    if given is not None and given is not ALONE:
        raise TypeError(
            f"group= is a {type(given).__name__}; pass a process group of torch.distributed, "
            "a communicator of mpi4py, or cistern.ALONE"
        )
    if given is ALONE:
        return ALONE
    if has_mpi and mpi.COMM_WORLD.size > 1:
        return _Mpi(mpi, mpi.COMM_WORLD)
    launch = find_launch(os.environ)
    return rendezvous(launch, shared_directory()) if launch else ALONE
