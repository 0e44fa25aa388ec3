"""Trains a classifier on the files of fashion_files.py, under srun or torchrun.

However often it is stopped and started again, it ends with the same weights, bit for bit: a step's
batch and its dropout follow from the step's number, and all other state is in the checkpoint.
"""

import argparse
import hashlib
import multiprocessing
import os
import signal
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.utils.data import DataLoader, Dataset

import cistern
import cistern.torch

PIXELS = 28 * 28
BATCH = 250


class Images(Dataset[tuple[torch.Tensor, int]]):
    def __init__(self, directory: Path) -> None:
        self.paths = sorted(map(str, directory.glob("*/*.pgm")))

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        path = Path(self.paths[index])
        pixels = bytearray(path.read_bytes()[-PIXELS:])
        return torch.frombuffer(pixels, dtype=torch.uint8), int(path.parent.name)


class Training:
    """What is saved. PyTorch calls these two methods."""

    def __init__(self) -> None:
        torch.manual_seed(0)
        layers = nn.Sequential(
            nn.Linear(PIXELS, 128), nn.ReLU(), nn.Dropout(0.1), nn.Linear(128, 10)
        )
        # Without the flag, DDP sums the gradients in another order in the first step of each run.
        self.model = nn.parallel.DistributedDataParallel(layers, find_unused_parameters=True)
        self.optimizer = torch.optim.Adam(self.model.parameters())

    def state_dict(self) -> dict[str, Any]:
        model, optimizer = get_state_dict(self.model, self.optimizer)
        return {"model": model, "optimizer": optimizer}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        set_state_dict(
            self.model,
            self.optimizer,
            model_state_dict=state["model"],
            optim_state_dict=state["optimizer"],
        )


def batches(images: int, steps: range) -> Iterator[list[int]]:
    """This rank's share of each step's images."""
    order = None
    for step in steps:
        epoch, batch = divmod(step, images // BATCH)
        if order is None or batch == 0:
            order = torch.randperm(images, generator=torch.Generator().manual_seed(epoch))
        yield order[batch * BATCH :][dist.get_rank() : BATCH : dist.get_world_size()].tolist()


def outlast_signals(_worker: int) -> None:
    """Slurm signals the loader's processes too, and the trainer needs them until it has saved."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)


def say(text: str) -> None:
    if dist.get_rank() == 0:
        print(text, flush=True)


def train(checkpoint: cistern.Checkpoint, images: Images, steps: int, save_every: int) -> bool:
    training = Training()
    state = {"training": training}
    reader = cistern.torch.Reader(checkpoint)
    if reader.version is not None:
        dcp.load(state, storage_reader=reader)
        say(f"resumed at step {reader.version}")
    first = reader.version or 0

    loader = DataLoader(
        images,
        batch_sampler=batches(len(images.paths), range(first, steps)),
        num_workers=1,
        multiprocessing_context="fork",
        worker_init_fn=outlast_signals,
    )
    for step, (pixels, labels) in enumerate(loader, first + 1):
        torch.manual_seed(step * dist.get_world_size() + dist.get_rank())
        loss = nn.functional.cross_entropy(training.model(pixels / 255), labels)
        training.optimizer.zero_grad()
        torch.autograd.backward(loss)
        training.optimizer.step()

        stopping = checkpoint.should_stop()
        if stopping or step % save_every == 0 or step == steps:
            dcp.save(state, storage_writer=cistern.torch.Writer(checkpoint, step))
            say(f"saved step {step}, loss {loss.item():.3f}")
        if stopping and step < steps:
            return False

    weights = b"".join(each.detach().numpy().tobytes() for each in training.model.parameters())
    say(f"weights {hashlib.sha256(weights).hexdigest()}")
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, fromfile_prefix_chars="@")
    parser.add_argument("directory", type=Path)
    parser.add_argument("--steps", type=int, default=1200)
    parser.add_argument("--save-every", type=int, default=60)
    arguments = parser.parse_args()
    images = Images(arguments.directory)
    if len(images.paths) < BATCH:
        parser.error(f"{arguments.directory} has too few images; run fashion_files.py")

    if "RANK" not in os.environ and "SLURM_PROCID" in os.environ:
        os.environ.update(RANK=os.environ["SLURM_PROCID"], WORLD_SIZE=os.environ["SLURM_NTASKS"])
    torch.set_num_threads(1)
    dist.init_process_group("gloo")
    try:
        with cistern.Checkpoint("fashion") as checkpoint:
            finished = train(checkpoint, images, arguments.steps, arguments.save_every)
    except BaseException:
        for loader in multiprocessing.active_children():  # Python's own SIGTERM would not end it.
            loader.kill()
        raise
    dist.destroy_process_group()
    sys.exit(0 if finished else "stopped early; run it again to go on")


if __name__ == "__main__":
    main()
