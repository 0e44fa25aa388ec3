"""The compiled core. A `str` in place of an argument is this rank's reason to fail the call."""

from collections.abc import Callable
from typing import Any, TypeAlias

from ._groups import Group

VERSION: str

_Extents: TypeAlias = tuple[int, ...] | list[int]
# An element type, the global shape, and a block's offset and count. Own bytes have no shape.
_Geometry: TypeAlias = tuple[str, _Extents, _Extents, _Extents]
# Each with a contiguous buffer.
_Arrays: TypeAlias = dict[str, str | tuple[_Geometry, Any]]

def destination(name: str, options: bytes, /) -> str:
    """Where a process that has no buffer would save."""

class Found:
    """An intact version of tensors."""

    @property
    def version(self) -> int: ...
    @property
    def sizes(self) -> dict[str, int]:
        """Of its files."""

class Handle:
    def __init__(
        self, group: Group, name: str, options: bytes, destination: bytes, has_arena: bool, /
    ) -> None:
        """A `destination` that is not empty is absolute, and is taken as it stands."""

    def directory(self) -> str: ...
    def save(self, version: int, arrays: _Arrays, deferred: bool, /) -> None: ...
    def restore(self, version: int | None, arrays: _Arrays, /) -> int | None: ...
    def describe(self, version: int | None, /) -> tuple[int, str, dict[str, _Geometry]] | None:
        """Local. A version's number, its kind, and what this rank saved in it."""

    def reserve(self, size: int, /) -> None: ...
    def wait(self, level: int, /) -> None: ...
    def should_save(self) -> bool: ...
    def should_stop(self) -> bool: ...
    def save_tensors(
        self, version: int, part: str | tuple[str, int, Callable[[int, memoryview], None]], /
    ) -> None:
        """Captures a file, given its name, its size and what fills the arena from an offset."""

    def add_index(self, name: str, contents: bytes, /) -> None:
        """On rank 0, completes that save."""

    def find_tensors(self, version: int | None, /) -> Found | None: ...
    def read(self, found: Found, name: str, offset: int, into: Any, /) -> None:
        """Local. Fills a contiguous buffer with bytes that pass their checksums."""

    def note_loaded(self, found: Found, size: int, /) -> None:
        """Local. Lets the program save on from there, and readies an arena of that size."""

    def close(self, collective: bool, /) -> None: ...
