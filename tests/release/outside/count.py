"""Counts its own runs, in an array's checkpoint and in a tensor's."""

import numpy as np
import torch
import torch.distributed.checkpoint as dcp

import cistern
import cistern.torch

array = np.zeros(1000, dtype=np.int64)
with cistern.Checkpoint("array") as checkpoint:
    checkpoint.restore({"runs": array})
    array += 1
    checkpoint.save(int(array[0]), {"runs": array})

tensor = torch.zeros(1000, dtype=torch.int64)
with cistern.Checkpoint("tensor") as checkpoint:
    reader = cistern.torch.Reader(checkpoint)
    if reader.version is not None:
        dcp.load({"runs": tensor}, storage_reader=reader)
    tensor += 1
    dcp.save({"runs": tensor}, storage_writer=cistern.torch.Writer(checkpoint, int(tensor[0])))

print(f"array {array[-1]}, tensor {int(tensor[-1])}")
