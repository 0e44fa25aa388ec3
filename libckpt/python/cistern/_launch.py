"""Connects the processes of a launch that have neither MPI nor torch.distributed.

Rank 0 writes its address and a secret to a file that only the user can read, and the other ranks
poll for that file.
"""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from ._errors import CheckpointError
from ._star import ConnectInfo, Star, accept_ranks, connect_to_rank_0

# A launcher's variables for the rank and the size, and those that tell one launch from another.
# The innermost comes first, since one may have been started by the next.
_LAUNCHERS = (
    ("RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT", "TORCHELASTIC_RESTART_COUNT"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "PMIX_NAMESPACE"),
    ("PMI_RANK", "PMI_SIZE", "PMI_JOBID"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_STEP_ID"),
)

_rendezvous_numbers = itertools.count()


@dataclass(frozen=True)
class Launch:
    rank: int
    size: int
    identity: str


def find_launch(environment: Mapping[str, str]) -> Launch | None:
    """Reads the launcher's variables. Returns None for a process that is on its own."""
    for rank, size, *others in _LAUNCHERS:
        if environment.get(rank, "").isdecimal() and environment.get(size, "").isdecimal():
            names = ("SLURM_JOB_ID", "SLURM_RESTART_COUNT", size, *others)
            identity = repr([environment.get(name) for name in names])
            launch = Launch(int(environment[rank]), int(environment[size]), identity)
            return launch if launch.size > 1 else None
    return None


def rendezvous(launch: Launch, directory: str) -> Star:
    """Connects all the ranks of a launch, through a file in `directory`, which all must see."""
    digest = hashlib.sha256(f"{launch.identity} {next(_rendezvous_numbers)}".encode()).hexdigest()
    path = Path(directory, f".cistern-meeting-{digest[:16]}")

    @contextlib.contextmanager
    def publish(info: ConnectInfo) -> Iterator[None]:
        path.unlink(missing_ok=True)
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
            json.dump(info, file)
        try:
            yield
        finally:
            path.unlink(missing_ok=True)

    def look_up() -> ConnectInfo:
        os.listdir(directory)  # Clears NFS's cached lookup of the missing file.
        return ConnectInfo(*json.loads(path.read_text()))

    try:
        os.makedirs(directory, exist_ok=True)
        if launch.rank:
            return connect_to_rank_0(launch.rank, launch.size, look_up)
        return accept_ranks(launch.size, publish)
    except CheckpointError:
        raise
    except OSError as error:
        raise CheckpointError(
            error.errno, f"the ranks cannot meet in {directory!r}: {error.strerror}"
        ) from error
