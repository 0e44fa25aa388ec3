"""Pins the arena, so that a GPU copies straight into it."""

from __future__ import annotations

import os
import warnings
from typing import Any


class Pin:
    """The arena moves when it grows, and must not be pinned then."""

    def __init__(self) -> None:
        self._process = os.getpid()
        self._runtime: Any = None
        self._address = 0
        self._largest_part = 0

    def expect(self, part_bytes: int) -> None:
        """Comes before a part of that size is copied."""
        if part_bytes > self._largest_part:
            self.release()
            self._largest_part = part_bytes

    def cover(self, runtime: Any, address: int, length: int) -> None:
        """Pins the arena, which has grown for this part, with `torch.cuda.cudart()`."""
        if self._runtime is not None:
            return
        if int(runtime.cudaHostRegister(address, length, 0)) == 0:
            self._runtime, self._address = runtime, address
        else:
            warnings.warn("cistern: the arena cannot be pinned, so saves are slower", stacklevel=1)

    def release(self) -> None:
        if self._runtime is not None and self._process == os.getpid():
            self._runtime.cudaHostUnregister(self._address)
        self._runtime = None
