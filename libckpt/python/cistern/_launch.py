"""Joins the processes of a launch that have neither MPI nor torch.distributed.

Rank 0 leaves its invitation in a file that only the user can read.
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
from ._star import Invitation, Star, host, visit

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


def meet(launch: Launch, directory: str) -> Star:
    """`directory` is one that all ranks see."""
    digest = hashlib.sha256(f"{launch.identity} {next(_meetings)}".encode()).hexdigest()
    note = Path(directory, f".cistern-meeting-{digest[:16]}")

    @contextlib.contextmanager
    def show(invitation: Invitation) -> Iterator[None]:
        note.unlink(missing_ok=True)
        with open(os.open(note, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
            json.dump(invitation, file)
        try:
            yield
        finally:
            note.unlink(missing_ok=True)

    def look() -> Invitation:
        os.listdir(directory)  # NFS then forgets that it was missing.
        return Invitation(*json.loads(note.read_text()))

    try:
        os.makedirs(directory, exist_ok=True)
        return visit(launch.rank, launch.size, look) if launch.rank else host(launch.size, show)
    except CheckpointError:
        raise
    except OSError as error:
        raise CheckpointError(
            error.errno, f"the ranks cannot meet in {directory!r}: {error.strerror}"
        ) from error
