"""The processes that checkpoint together, and what carries their messages."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable
from typing import Any, Protocol

from ._launch import find_launch, meet
from ._star import Invitation, host, visit


class Group(Protocol):
    """What the core needs of them. The messages are small."""

    rank: int
    size: int

    def gather(self, message: bytes) -> list[bytes]:
        """Every rank's message on rank 0, and none on the others."""

    def broadcast(self, message: bytes) -> bytes:
        """Rank 0's message."""

    def is_usable(self) -> bool:
        """Whether what carries the messages is still running."""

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
"""As `group=`: this process has the checkpoint to itself, however it was launched."""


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
    """The process group carries only the invitation.

    Later messages then need no GPU, hold up none of the training, have no time limit, and outlast
    destroy_process_group.
    """

    def share(invitation: Invitation | None) -> Any:
        shared = [invitation]
        dist.broadcast_object_list(shared, dist.get_global_rank(group, 0), group)
        return shared[0]

    rank, size = dist.get_rank(group), dist.get_world_size(group)
    if size == 1:
        return ALONE
    if rank == 0:
        return host(size, lambda invitation: contextlib.nullcontext(share(invitation)))
    invitation = share(None)
    return visit(rank, size, lambda: invitation)


def choose_group(given: object, shared_directory: Callable[[], str]) -> Group:
    """Uses neither PyTorch nor MPI unless the program has started it."""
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
    return meet(launch, shared_directory()) if launch else ALONE
