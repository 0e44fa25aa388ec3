"""Constants and helpers that the writer and the reader share."""

from __future__ import annotations

import errno
import os
from typing import TypeVar

from torch.futures import Future

from .._checkpoint import Checkpoint
from .._errors import CheckpointError

INDEX_NAME = ".metadata"
# An attribute that the writer adds to PyTorch's storage info for a tensor's record. It holds the
# offset of the elements in the file, their dtype and their shape. PyTorch's reader ignores it.
ELEMENTS = "cistern_elements"

_T = TypeVar("_T")


def check_handle(checkpoint: object) -> Checkpoint:
    if not isinstance(checkpoint, Checkpoint):
        raise TypeError(
            f"expected an open cistern.Checkpoint, not a {type(checkpoint).__name__}; "
            "open one with cistern.Checkpoint(name, destination=directory)"
        )
    return checkpoint


def version_of(checkpoint_id: object) -> int:
    """Parses a version, which may have been given as PyTorch's `checkpoint_id=`."""
    text = (
        os.fspath(checkpoint_id) if isinstance(checkpoint_id, os.PathLike) else str(checkpoint_id)
    )
    if not text.isdecimal() or int(text) >= 2**63:
        raise CheckpointError(
            errno.EINVAL, f"{text!r} is no version; use a number such as the step"
        )
    return int(text)


def completed(value: _T) -> Future[_T]:
    future: Future[_T] = Future()
    future.set_result(value)
    return future
