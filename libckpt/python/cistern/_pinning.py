"""Pins the arena, so that a GPU copies straight into it."""

from __future__ import annotations

import os
from typing import Any


class Pin:
    """The arena's registration with CUDA. A Checkpoint owns one.

    The arena may move when it grows, so it must be unpinned before that.
    """

    def __init__(self) -> None:
        self._process = os.getpid()
        self._runtime: Any = None
        self._address = 0
        self._length = 0
        self._part_bytes = 0

    def expect(self, part_bytes: int) -> None:
        """Unpins the arena if a part of this size may make it grow. Call it before each copy."""
        if part_bytes > self._length and part_bytes != self._part_bytes:
            self.release()
        if self._runtime is None:
            self._part_bytes = part_bytes

    def cover(self, runtime: Any, address: int, length: int) -> bool:
        """Pins the arena, once it has grown for this part, and returns whether it is pinned.

        `runtime` is `torch.cuda.cudart()`.
        """
        if self._runtime is None and int(runtime.cudaHostRegister(address, length, 0)) == 0:
            self._runtime, self._address, self._length = runtime, address, length
        return self._runtime is not None

    def release(self) -> None:
        if self._runtime is not None and self._process == os.getpid():
            self._runtime.cudaHostUnregister(self._address)
        self._runtime = None
