"""The types of the compiled module.

A `str` in place of an array or a part says why this rank has none, and fails the call on all ranks.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

from ._groups import Group

VERSION: str

_Extents: TypeAlias = tuple[int, ...] | list[int]
# An element type, the global shape, and a block's offset and count. Own bytes have no shape.
_Geometry: TypeAlias = tuple[str, _Extents, _Extents, _Extents]
# The arrays by name, each with its geometry and a contiguous buffer.
_Arrays: TypeAlias = dict[str, str | tuple[_Geometry, Any]]

def destination(name: str, options: bytes, /) -> str:
    """Returns the destination that a process with no buffer would use."""

class Found:
    """An intact version of tensors."""

    @property
    def version(self) -> int: ...
    @property
    def sizes(self) -> dict[str, int]:
        """The size of each of the version's files, by name."""

class Handle:
    def __init__(
        self, group: Group, name: str, options: bytes, destination: bytes, has_arena: bool, /
    ) -> None:
        """Opens a checkpoint. A non-empty `destination` is absolute, and is taken literally."""

    def directory(self) -> str: ...
    def save(self, version: int, arrays: _Arrays, deferred: bool, /) -> None: ...
    def restore(self, version: int | None, arrays: _Arrays, /) -> int | None: ...
    def describe(self, version: int | None, /) -> tuple[int, str, dict[str, _Geometry]] | None:
        """Local. Returns a version's number, its kind, and what this rank saved in it."""

    def reserve(self, size: int, /) -> None: ...
    def wait(self, level: int, /) -> None: ...
    def should_save(self) -> bool: ...
    def should_stop(self) -> bool: ...
    def save_tensors(
        self, version: int, part: str | tuple[str, int, Callable[[int, memoryview], None]], /
    ) -> None:
        """Captures a file, given as its name, its size and a function that copies a range of it."""

    def add_index(self, name: str, contents: bytes, /) -> None:
        """Completes `save_tensors` with an index file. Only rank 0 calls it."""

    def find_tensors(self, version: int | None, /) -> Found | None: ...
    def read(self, found: Found, name: str, offset: int, into: Any, /) -> None:
        """Local. Fills a contiguous buffer with bytes that pass their checksums."""

    def note_loaded(self, found: Found, size: int, /) -> None:
        """Local. Records that `found` was restored, and warms up `size` bytes of the arena."""

    def close(self, collective: bool, /) -> None: ...
