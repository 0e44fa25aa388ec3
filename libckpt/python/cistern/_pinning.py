"""Pins the arena, so that a GPU copies straight into it."""

from __future__ import annotations

import os
from typing import Any


class Pin:
    """The arena moves when it grows, and must not be pinned then."""

    def __init__(self) -> None:
        self._process = os.getpid()
        self._runtime: Any = None
        self._address = 0
        self._length = 0
        self._part_bytes = 0

    def expect(self, part_bytes: int) -> None:
        """Comes before a part of that size is copied."""
        if part_bytes > self._length and part_bytes != self._part_bytes:
            self.release()
        if self._runtime is None:
            self._part_bytes = part_bytes

    def cover(self, runtime: Any, address: int, length: int) -> bool:
        """Pins the arena, which has grown for this part, with `torch.cuda.cudart()`."""
        if self._runtime is None and int(runtime.cudaHostRegister(address, length, 0)) == 0:
            self._runtime, self._address, self._length = runtime, address, length
        return self._runtime is not None

    def release(self) -> None:
        if self._runtime is not None and self._process == os.getpid():
            self._runtime.cudaHostUnregister(self._address)
        self._runtime = None
