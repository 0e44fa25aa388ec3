"""The storage reader, through which `dcp.load` reads a Cistern checkpoint."""

from __future__ import annotations

import errno
import io
import math
import os
import pickle
import uuid
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.distributed.checkpoint.metadata import Metadata, StorageMeta
from torch.distributed.checkpoint.planner import LoadItemType, LoadPlan, LoadPlanner, ReadItem
from torch.distributed.checkpoint.storage import StorageReader
from torch.futures import Future

from .. import _core
from .._checkpoint import Checkpoint
from .._errors import CheckpointError
from ._common import ELEMENTS, INDEX_NAME, check_handle, completed, version_of


class Reader(StorageReader):
    """Makes `dcp.load` read `version` of `checkpoint`, or by default its newest intact version.

    Making a Reader is collective: the ranks share the work of verifying the version's checksums. If
    the newest version is damaged they take an older one, but a `version` that was named is never
    replaced by another.
    """

    def __init__(self, checkpoint: Checkpoint, version: int | None = None) -> None:
        self._checkpoint = check_handle(checkpoint)
        self._storage_infos: dict[Any, Any] = {}
        self._find(None if version is None else version_of(version))

    @property
    def version(self) -> int | None:
        """The version that `dcp.load` will read, or None if there has never been any."""
        return None if self._found is None else self._found.version

    @classmethod
    def validate_checkpoint_id(cls, checkpoint_id: str | os.PathLike[str]) -> bool:
        return str(checkpoint_id).isdecimal()

    def reset(self, checkpoint_id: str | os.PathLike[str] | None = None) -> None:
        if checkpoint_id is not None:
            self._find(version_of(checkpoint_id))

    def read_metadata(self) -> Metadata:
        if self._saves != self._checkpoint._saves:  # A save may have removed the found version.
            self._find(self._wanted)
        metadata: Metadata = pickle.loads(
            self._read_bytes(INDEX_NAME, 0, self._version().sizes[INDEX_NAME])
        )
        metadata.storage_meta = metadata.storage_meta or StorageMeta()
        metadata.storage_meta.load_id = str(uuid.uuid4())
        return metadata

    def set_up_storage_reader(
        self, metadata: Metadata, is_coordinator: bool, *args: Any, **kwargs: Any
    ) -> None:
        self._storage_infos = metadata.storage_data

    def prepare_local_plan(self, plan: LoadPlan) -> LoadPlan:
        return plan

    def prepare_global_plan(self, plans: list[LoadPlan]) -> list[LoadPlan]:
        return plans

    def read_data(self, plan: LoadPlan, planner: LoadPlanner) -> Future[None]:
        wanted = [(self._storage_infos[item.storage_index], item) for item in plan.items]
        wanted.sort(key=lambda pair: (pair[0].relative_path, pair[0].offset))
        for info, item in wanted:
            if item.type == LoadItemType.BYTE_IO:
                data = self._read_bytes(info.relative_path, info.offset, info.length)
                planner.load_bytes(item, io.BytesIO(data))
            else:
                target = planner.resolve_tensor(item).detach()
                self._read_tensor(info, item, target)
                planner.commit_tensor(item, target)
        parts = [size for name, size in self._version().sizes.items() if name != INDEX_NAME]
        self._checkpoint._unpinned().note_loaded(
            self._version(), sum(parts) // self._checkpoint.size
        )
        return completed(None)

    def _find(self, version: int | None) -> None:
        self._wanted = version
        self._saves = self._checkpoint._saves
        self._found = self._checkpoint._handle.find_tensors(version)

    def _version(self) -> _core.Found:
        if self._found is None:
            raise CheckpointError(
                errno.ENOENT,
                f"{self._checkpoint.directory!r} holds no version; a first run loads only if "
                "the Reader's version is not None",
            )
        return self._found

    def _read_bytes(self, name: str, offset: int, length: int) -> bytearray:
        data = bytearray(length)
        self._checkpoint._handle.read(self._version(), name, offset, data)
        return data

    def _read_tensor(self, info: Any, item: ReadItem, target: torch.Tensor) -> None:
        """Reads only the rows that are wanted, and straight into `target` if it can."""
        if target.shape != item.lengths:
            raise CheckpointError(
                errno.EINVAL,
                f"{item.dest_index.fqn!r} has the shape {list(target.shape)} where "
                f"{list(item.lengths)} is loaded",
            )
        offset, dtype, shape = getattr(info, ELEMENTS)
        if shape:
            offset += item.storage_offsets[0] * math.prod(shape[1:]) * dtype.itemsize
            shape = (item.lengths[0], *shape[1:])
        direct = _is_plain(target) and target.dtype == dtype and target.shape == shape
        rows = target if direct else torch.empty(shape, dtype=dtype, device="cpu")
        if rows.numel():
            into = _memory_of(rows)
            self._checkpoint._handle.read(self._version(), info.relative_path, offset, into)
        if direct:
            torch.autograd.graph.increment_version(target)
            return
        for axis in range(1, len(shape)):
            rows = rows.narrow(axis, item.storage_offsets[axis], item.lengths[axis])
        target.copy_(rows)


def _is_plain(tensor: torch.Tensor) -> bool:
    """Whether its memory is this process's, and holds just its elements in order."""
    return (
        type(tensor) is torch.Tensor
        and tensor.is_cpu
        and tensor.is_contiguous()
        and not tensor.is_conj()
        and not tensor.is_neg()
    )


def _memory_of(tensor: torch.Tensor) -> NDArray[np.uint8]:
    """The bytes of a plain tensor. Tensor.numpy() would bar it from ever being resized."""
    interface = {"data": (tensor.data_ptr(), False), "shape": (tensor.nbytes,), "typestr": "|u1"}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=tensor))
