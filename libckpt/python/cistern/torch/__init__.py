"""A storage writer and reader for torch.distributed.checkpoint.

with cistern.Checkpoint("model") as checkpoint:
    reader = cistern.torch.Reader(checkpoint)
    if reader.version is not None:
        dcp.load(state, storage_reader=reader)
    ...
    dcp.save(state, storage_writer=cistern.torch.Writer(checkpoint, step))
"""

from ._reader import Reader
from ._writer import Writer

__all__ = ["Reader", "Writer"]
