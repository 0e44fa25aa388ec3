"""Turns the arrays that a program passes to a save or a restore into arguments for `_core`."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from ._core import _Arrays, _Geometry
    from ._groups import Group


@dataclass(frozen=True)
class Block:
    """This rank's part of a global array, which can be restored on any number of ranks.

    `shape` is the global array's, and `offset` is where `array` starts in it. Leave both out for an
    array that is the same on every rank. Where ranks cover the same elements, a restore gives the
    lowest rank's.
    """

    array: NDArray[Any]
    shape: Sequence[int] | None = None
    offset: Sequence[int] | None = None


Value: TypeAlias = NDArray[Any] | np.generic | Block | bytes | bytearray


class ContiguousArrays:
    """The arrays of one save or restore, each in contiguous memory.

    An array that is not contiguous gets a temporary copy. An invalid one is replaced by a message,
    with which `_core` fails the call on every rank.
    """

    def __init__(self, values: Mapping[str, Value], group: Group, *, writable: bool) -> None:
        self.arrays: _Arrays = {}
        self._group = group
        self._writable = writable
        self._copies: list[tuple[NDArray[Any], NDArray[Any]]] = []
        if not isinstance(values, Mapping) or not values:
            self.arrays["anything"] = "pass a dict of arrays by name, with at least one"
            return
        for name, value in values.items():
            try:
                if not isinstance(name, str):
                    raise TypeError("its name is not a str")
                self.arrays[name] = self._prepare(value)
            except (TypeError, ValueError, OverflowError) as error:
                self.arrays[str(name)] = str(error)

    def write_back(self) -> None:
        """Copies what was restored from the temporary copies to the program's own arrays."""
        for array, copy in self._copies:
            array[...] = copy

    def _prepare(self, value: Value) -> tuple[_Geometry, Any]:
        if isinstance(value, bytes | bytearray):
            if self._writable and isinstance(value, bytes):
                raise TypeError("bytes cannot be filled; pass a bytearray, or call load()")
            return ("bytes", (), (0,), (len(value),)), memoryview(value)  # Prevents a resize.
        array = value.array if isinstance(value, Block) else value
        if isinstance(array, np.generic) and not self._writable:
            array = np.asarray(array)
        if not isinstance(array, np.ndarray) or isinstance(array, np.ma.MaskedArray):
            raise TypeError(f"it is a {type(array).__name__}; pass a plain NumPy array or bytes")
        if self._writable and not array.flags.writeable:
            raise ValueError("it is read-only")
        geometry = (str(array.dtype), *self._block_of(value, array.shape or (1,)))
        if array.dtype.kind not in "biufc":  # It may have no buffer, and the core will refuse it.
            return geometry, b""
        if array.flags.c_contiguous:
            return geometry, array
        self._copies.append((array, np.ascontiguousarray(array)))
        return geometry, self._copies[-1][1]

    def _block_of(
        self, value: Value, count: tuple[int, ...]
    ) -> tuple[tuple[int, ...], tuple[int, ...], tuple[int, ...]]:
        """Returns the global shape, and the offset and count of this rank's block."""
        origin = (0,) * len(count)
        if not isinstance(value, Block):
            if self._group.size == 1:
                return count, origin, count
            return (self._group.size, *count), (self._group.rank, *origin), (1, *count)
        if value.shape is None and value.offset is None:
            return count, origin, count
        if value.shape is None or value.offset is None:
            raise ValueError("give its Block both shape= and offset=, or neither")
        shape, offset = _extents(value.shape), _extents(value.offset)
        if not len(shape) == len(offset) == len(count):
            raise ValueError(f"shape={shape} and offset={offset} do not suit a block of {count}")
        return shape, offset, count


def _extents(numbers: Sequence[int]) -> tuple[int, ...]:
    return tuple(int(np.int64(operator.index(number))) for number in numbers)


def allocate(saved: Mapping[str, _Geometry]) -> dict[str, NDArray[Any] | bytearray]:
    """Allocates each saved array whole, and a bytearray for each region of a rank's own bytes."""
    return {
        name: bytearray(count[0]) if dtype == "bytes" else np.zeros(shape, dtype)
        for name, (dtype, shape, _, count) in saved.items()
    }
