"""Times how long each way of saving holds up a trainer, and then dies as its last save returns.

pytorch.sh runs it. With `check`, it loads what that last save left, with PyTorch's own reader.
"""

import argparse
import os
import shutil
import signal
import statistics
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.distributed.checkpoint as dcp

import cistern
import cistern.torch

ROUNDS = 7
WIDTH = 1024
LAYER = {"qkv": (3, 1), "out": (1, 1), "up": (4, 1), "down": (1, 4)}


def make_state(value: float) -> dict[str, Any]:
    """A transformer's weights: 1 GiB in 161 tensors."""
    state = {"embedding": torch.full((64 * 256 - 180, WIDTH), value)}
    for layer in range(20):
        for name, (rows, columns) in LAYER.items():
            state[f"{layer}.{name}.weight"] = torch.full((rows * WIDTH, columns * WIDTH), value)
            state[f"{layer}.{name}.bias"] = torch.full((rows * WIDTH,), value)
    return state


def blocked(save: Callable[[], Any], finish: Callable[[Any], object]) -> float:
    """What the save leaves to do is done before the next is timed."""
    begun = time.perf_counter()
    pending = save()
    seconds = time.perf_counter() - begun
    finish(pending)
    return seconds


def measure(plain: Path, backing: Path) -> None:
    state = make_state(0.0)
    checkpoint = cistern.Checkpoint("model", destination=backing, keep=1)
    ours = cistern.torch.Writer(checkpoint)
    steps = iter(range(ROUNDS + 1))
    ways: dict[str, tuple[Callable[[], Any], Callable[[Any], object]]] = {
        "Writer": (
            lambda: dcp.save(state, storage_writer=ours, checkpoint_id=str(next(steps))),
            lambda _: checkpoint.wait(),
        ),
        "dcp.save": (lambda: dcp.save(state, checkpoint_id=plain), lambda _: None),
        "async_save": (lambda: dcp.async_save(state, checkpoint_id=plain), lambda f: f.result()),
    }
    times: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(ROUNDS):
        for name, way in ways.items():
            times[name].append(blocked(*way))
            shutil.rmtree(plain, ignore_errors=True)
            os.sync()
    for name in list(ways)[1:]:
        for title, pick in (("blocked", statistics.median), ("first save", lambda all: all[0])):
            top, bottom = pick(times["Writer"]), pick(times[name])
            print(f"  {f'{title} / {name}':48} {top / bottom:6.2f}   {top:.4g} s / {bottom:.4g} s")

    print(end="", flush=True)
    dcp.save(make_state(1.0), storage_writer=ours, checkpoint_id=str(next(steps)))
    os.kill(os.getpid(), signal.SIGKILL)


def check(backing: Path) -> None:
    state = make_state(0.0)
    dcp.load(state, checkpoint_id=backing / "model/latest")
    if not all(tensor.eq(1).all() for tensor in state.values()):
        raise SystemExit("the killed trainer's last save was not drained")
    print("  the killed trainer's last save was drained, and the stock reader loads it")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["measure", "check"])
    parser.add_argument("device", type=Path)
    parser.add_argument("backing", type=Path)
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "torch.distributed is disabled")
    if arguments.action == "measure":
        measure(arguments.device / "plain", arguments.backing)
    else:
        check(arguments.backing)


if __name__ == "__main__":
    main()
