"""A rank's file in a save, which exists only as its tensors and the bytes between them.

PyTorch's own reader expects what `torch.save` writes for each tensor. So `torch.save` lays out
such a record without its elements, once for each shape, and the tensor is copied into the gap.
"""

from __future__ import annotations

import bisect
import contextlib
import functools
import io
import os
import warnings
from typing import Any, NamedTuple

import numpy as np
import torch

from .._pinning import Pin

# Records get the alignment that elements have within a record, so that the elements are aligned in
# the arena too.
_ALIGNMENT = 64


class Record(NamedTuple):
    """Where an item lies in the file, and where its elements start."""

    offset: int
    length: int
    elements_offset: int


class _FrameRecorder:
    """A file that keeps what is written before and after the one gap in it."""

    def __init__(self) -> None:
        self.head = bytearray()
        self.gap = 0
        self.tail = bytearray()

    def write(self, data: Any) -> int:
        (self.tail if self.gap else self.head).extend(data)
        return len(data)

    def seek(self, offset: int, whence: int) -> None:
        if whence != os.SEEK_CUR or self.tail:
            raise NotImplementedError("torch.save moves about in its file")
        self.gap += offset

    def flush(self) -> None:
        pass


@functools.lru_cache(maxsize=4096)
def _frame(dtype: torch.dtype, shape: torch.Size) -> tuple[bytes, bytes]:
    """Returns the bytes that `torch.save` writes before and after the elements of such a tensor."""
    placeholder = torch.empty(shape, dtype=dtype, device="cpu")  # Its pages are never touched.
    recorder: Any = _FrameRecorder()
    with torch.serialization.skip_data():
        torch.save(placeholder, recorder)
    if recorder.gap != placeholder.nbytes:
        raise NotImplementedError(f"PyTorch {torch.__version__} lays out {dtype} in an unknown way")
    return bytes(recorder.head), bytes(recorder.tail)


def _check(tensor: torch.Tensor) -> None:
    if tensor.is_quantized:
        raise TypeError(f"its dtype, {tensor.dtype}, is not supported; save its int_repr()")
    if tensor.layout != torch.strided or tensor.is_nested:
        raise TypeError(f"it is not dense ({tensor.layout}); save to_dense(), or its components")
    if tensor.is_meta:
        raise TypeError("it is on the meta device, and holds no data")
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise TypeError(f"a {type(tensor).__name__} is not supported; save its plain tensors")


def _bytes_of(tensor: torch.Tensor) -> torch.Tensor:
    """A flat view of a contiguous tensor."""
    return tensor.as_strided((tensor.numel(),), (1,)).view(torch.uint8)


class Part:
    """One rank's file, as a list of pieces. The Writer makes one for each save."""

    def __init__(self, pin: Pin) -> None:
        self.size = 0
        self._pin = pin
        self._starts: list[int] = []
        self._pieces: list[bytes | torch.Tensor] = []
        self._gpus: set[torch.device] = set()

    def add_bytes(self, stream: io.BytesIO) -> Record:
        start = self._align()
        self._append(stream.getvalue())
        return Record(start, self.size - start, start)

    def add_tensor(self, tensor: torch.Tensor) -> Record:
        _check(tensor)
        head, tail = _frame(tensor.dtype, tensor.shape)
        start = self._align()
        for piece in (head, tensor.detach(), tail):
            self._append(piece)
        if tensor.is_cuda:
            self._gpus.add(tensor.device)
        return Record(start, self.size - start, start + len(head))

    def fill(self, offset: int, window: memoryview) -> None:
        """Copies the file's bytes from `offset` into `window`, which is the start of the arena."""
        arena = np.frombuffer(window, np.uint8)
        end = offset + len(arena)
        if self._gpus and end == self.size:
            self._pin_arena(arena.ctypes.data, len(arena))
        for index in range(
            max(bisect.bisect_right(self._starts, offset) - 1, 0), len(self._starts)
        ):
            start = self._starts[index]
            if start >= end:
                break
            self._copy(index, max(offset - start, 0), arena[max(start - offset, 0) :])
        for gpu in self._gpus:
            torch.cuda.current_stream(gpu).synchronize()

    def _pin_arena(self, address: int, length: int) -> None:
        cuda: Any = torch.cuda
        if self._pin.cover(cuda.cudart(), address, length):
            return
        warnings.warn("cistern: the arena cannot be pinned, so saves are slower", stacklevel=1)
        with contextlib.suppress(RuntimeError):  # CUDA keeps the error for the next kernel.
            torch.ones(1, device=next(iter(self._gpus)))

    def _copy(self, index: int, skip: int, into: Any) -> None:
        piece = self._pieces[index]
        if isinstance(piece, bytes):
            some = piece[skip : skip + len(into)]
            into[: len(some)] = np.frombuffer(some, np.uint8)
        elif not piece.is_contiguous() and skip == 0 and piece.nbytes <= len(into):
            target = torch.from_numpy(into[: piece.nbytes]).view(piece.dtype).view(piece.shape)
            target.copy_(piece, non_blocking=piece.is_cuda)
        else:  # A tensor that straddles two windows is made contiguous once, for both.
            self._pieces[index] = piece = piece.resolve_conj().resolve_neg().contiguous()
            source = _bytes_of(piece)[skip : skip + len(into)]
            torch.from_numpy(into[: len(source)]).copy_(source, non_blocking=piece.is_cuda)

    def _align(self) -> int:
        self._append(bytes(-self.size % _ALIGNMENT))
        return self.size

    def _append(self, piece: bytes | torch.Tensor) -> None:
        length = len(piece) if isinstance(piece, bytes) else piece.nbytes
        if length:
            self._starts.append(self.size)
            self._pieces.append(piece)
            self.size += length
