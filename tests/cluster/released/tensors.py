"""Saves a small PyTorch checkpoint, or checks it: tensors.py save|load."""

import sys

import torch
import torch.distributed.checkpoint as dcp

import cistern
import cistern.torch

weights = torch.arange(1000.0)
with cistern.Checkpoint("tensors", destination="checkpoints/own") as checkpoint:
    if sys.argv[1] == "save":
        dcp.save({"weights": weights}, storage_writer=cistern.torch.Writer(checkpoint, 3))
    else:
        state = {"weights": torch.zeros(1000)}
        dcp.load(state, storage_reader=cistern.torch.Reader(checkpoint, 3))
        assert torch.equal(state["weights"], weights)
