"""The storage writer, through which `dcp.save` writes a Cistern checkpoint."""

from __future__ import annotations

import errno
import io
import os
import pickle
import uuid
from typing import Any

from torch.distributed.checkpoint import filesystem
from torch.distributed.checkpoint.metadata import Metadata, StorageMeta
from torch.distributed.checkpoint.planner import SavePlan, SavePlanner, WriteItem
from torch.distributed.checkpoint.staging import BlockingAsyncStager
from torch.distributed.checkpoint.storage import StorageWriter, WriteResult
from torch.futures import Future

from .._checkpoint import Checkpoint
from .._errors import CheckpointError
from ._common import ELEMENTS, INDEX_NAME, check_handle, completed, version_of
from ._part import Part


class Writer(StorageWriter, BlockingAsyncStager):
    """Makes `dcp.save` save the tensors as `version` of `checkpoint`.

    `dcp.save` returns once they have been copied into shared memory, at `Level.CAPTURED`, and they
    are stored in the background. The version may instead be given to each `dcp.save` as
    `checkpoint_id=`.
    """

    def __init__(self, checkpoint: Checkpoint, version: int | None = None) -> None:
        BlockingAsyncStager.__init__(self)
        self._checkpoint = check_handle(checkpoint)
        self._version = None if version is None else version_of(version)
        self._save_id = ""

    @classmethod
    def validate_checkpoint_id(cls, checkpoint_id: str | os.PathLike[str]) -> bool:
        return str(checkpoint_id).isdecimal()

    def stage(self, state_dict: dict[str, Any]) -> dict[str, Any]:
        """Copies the state for `async_save`, its only caller, which then starts a thread."""
        staged = BlockingAsyncStager.stage(self, state_dict)
        self._checkpoint._pending.expect()
        return staged

    def reset(self, checkpoint_id: str | os.PathLike[str] | None = None) -> None:
        self._checkpoint._pending.begin()
        if checkpoint_id is not None:
            self._version = version_of(checkpoint_id)

    def storage_meta(self) -> StorageMeta:
        self._checkpoint._pending.begin()
        path = f"{self._checkpoint.directory}/{self._number()}"
        self._save_id = self._save_id or str(uuid.uuid4())
        return StorageMeta(checkpoint_id=path, save_id=self._save_id)

    def set_up_storage_writer(self, is_coordinator: bool, *args: Any, **kwargs: Any) -> None:
        if is_coordinator != (self._checkpoint.rank == 0):
            raise self._other_ranks()

    def prepare_local_plan(self, plan: SavePlan) -> SavePlan:
        return plan

    def prepare_global_plan(self, plans: list[SavePlan]) -> list[SavePlan]:
        if len(plans) != self._checkpoint.size:
            raise self._other_ranks()
        return plans

    def write_data(self, plan: SavePlan, planner: SavePlanner) -> Future[list[WriteResult]]:
        checkpoint = self._checkpoint
        name = f"__{checkpoint.rank}_0{filesystem.DEFAULT_SUFFIX}"
        part = Part(checkpoint._pin)
        results = []
        refusal = None
        for item in plan.items:
            try:
                results.append(_add(part, name, item, planner.resolve_data(item)))
            except Exception as error:  # noqa: BLE001 (the other ranks wait in the call below)
                refusal = f"cannot save {item.index.fqn!r}: {error}"
                break
        checkpoint._pin.expect(part.size)
        checkpoint._saves += 1
        checkpoint._handle.save_tensors(self._number(), refusal or (name, part.size, part.fill))
        return completed(results)

    def finish(self, metadata: Metadata, results: list[list[WriteResult]]) -> None:
        metadata.storage_data = {one.index: one.storage_data for rank in results for one in rank}
        metadata.storage_meta = self.storage_meta()
        self._save_id = ""
        if hasattr(metadata, "version"):
            metadata.version = filesystem.CURRENT_DCP_VERSION
        self._checkpoint._handle.add_index(INDEX_NAME, pickle.dumps(metadata))

    def _number(self) -> int:
        if self._version is None:
            raise CheckpointError(errno.EINVAL, "give the Writer a version, such as the step")
        return self._version

    def _other_ranks(self) -> CheckpointError:
        return CheckpointError(
            errno.EINVAL,
            f"the save is not made by the {self._checkpoint.size} ranks that opened the "
            "checkpoint; open it with the save's process group as group=, and use collectives",
        )


def _add(part: Part, name: str, item: WriteItem, data: Any) -> WriteResult:
    is_bytes = isinstance(data, io.BytesIO)
    record = part.add_bytes(data) if is_bytes else part.add_tensor(data)
    where = filesystem._StorageInfo(name, record.offset, record.length)
    if not is_bytes:
        setattr(where, ELEMENTS, (record.elements_offset, data.dtype, tuple(data.shape)))
    return WriteResult(item.index, record.length, where)
