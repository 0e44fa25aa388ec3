"""The handle on a checkpoint, and its calls for NumPy arrays."""

from __future__ import annotations

import enum
import errno
import operator
import os
import shlex
import sys
import weakref
from collections.abc import Mapping
from types import TracebackType
from typing import Any

from numpy.typing import NDArray

from . import _core
from ._arrays import Block, Staged, Value, allocate
from ._errors import CheckpointError
from ._groups import choose_group
from ._pinning import Pin


class Level(enum.Enum):
    """How far a save has got."""

    CAPTURED = 0
    """Copied out of the program's memory."""
    PROTECTED = 1
    """Every rank's part is stored, protected and committed."""
    DRAINED = 2
    """On backing storage. Without a buffer, PROTECTED means this too."""


class Checkpoint:
    """The versions that some processes save together under `name`.

    `options` are libckpt's, such as `destination="checkpoints"` or `keep=3`. `group` is a
    torch.distributed process group, an mpi4py communicator or `cistern.ALONE`; by default it is
    all the processes that were launched together. Every call is collective, and raises the same
    `CheckpointError` on every rank.
    """

    def __init__(self, name: str, *, group: Any = None, **options: object) -> None:
        given = {key: value for key, value in options.items() if value is not None}
        text = os.fsencode(" ".join(f"{key}={_spell(value)}" for key, value in given.items()))
        self._group = choose_group(
            group, lambda: os.environ.get("BB_JOB") or _core.destination(name, text)
        )
        try:
            self._handle = _core.Handle(self._group, name, text, "arena" in given)
        except CheckpointError:
            self._group.close()
            raise
        self._pin = Pin()
        self._saves = 0
        self._leave = weakref.finalize(self, _leave, self._handle, self._pin)

    @property
    def rank(self) -> int:
        """This process's number in the group."""
        return self._group.rank

    @property
    def size(self) -> int:
        """How many processes there are in the group."""
        return self._group.size

    @property
    def directory(self) -> str:
        """Where the versions lie on backing storage."""
        return self._handle.directory()

    def save(self, version: int, arrays: Mapping[str, Value], *, deferred: bool = False) -> None:
        """Captures `arrays` as `version`, and returns once they have been copied.

        It first waits for the save before to be stored, and raises that one's error. A deferred
        save returns at once, and the arrays must not change until `wait(Level.CAPTURED)`.
        """
        staged = Staged(arrays, self._group, writable=False)
        self._pin.release()
        self._saves += 1
        self._handle.save(operator.index(version), staged.arrays, deferred)

    def restore(self, arrays: Mapping[str, Value], version: int | None = None) -> int | None:
        """Fills `arrays` from the newest intact version, or from `version`, and returns its number.

        It returns None if there has never been one. A shape or dtype that differs from the saved
        one is an error before any array changes.
        """
        staged = Staged(arrays, self._group, writable=True)
        self._pin.release()
        restored = self._handle.restore(version, staged.arrays)
        staged.write_back()
        return restored

    def load(
        self, version: int | None = None
    ) -> tuple[int, dict[str, NDArray[Any] | bytearray]] | None:
        """Like `restore`, but returns the version's number and new arrays, each of them whole."""
        described = self._handle.describe(version)
        while described is not None:
            number, kind, saved = described
            if kind != "arrays":
                raise CheckpointError(
                    errno.EINVAL, f"version {number} in {self.directory} holds {kind}, not arrays"
                )
            values = allocate(saved)
            whole = {
                name: v if isinstance(v, bytearray) else Block(v) for name, v in values.items()
            }
            # If that version proves damaged, the one before it may hold other arrays.
            try:
                restored = self.restore(whole, version)
            except CheckpointError as error:
                if error.errno != errno.EINVAL or self._handle.describe(version) == described:
                    raise
                restored = None
            if restored == number:
                return number, values
            described = self._handle.describe(version)
        return None

    def wait(self, level: Level = Level.DRAINED) -> None:
        """Waits until the newest save has reached `level`. It also raises a drain's failure."""
        self._handle.wait(Level(level).value)

    def should_save(self) -> bool:
        """Whether it is time to save, by `interval=` or `mtbf=`."""
        return self._handle.should_save()

    def should_stop(self) -> bool:
        """Whether to save and exit, for a signal or the job's time limit.

        From the first call, SIGTERM and SIGUSR1 no longer end the process.
        """
        return self._handle.should_stop()

    def close(self) -> None:
        """Waits for `Level.PROTECTED`, and gives up the destination. It may be called again."""
        if not self._group.is_usable():
            self._leave()
        elif self._leave.detach():
            self._pin.release()
            try:
                self._handle.close(True)
            finally:
                self._group.close()

    def __enter__(self) -> Checkpoint:  # noqa: PYI034 (Python 3.10 has no Self)
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        # The other ranks may not have the exception, and so may never come.
        if error is None:
            self.close()
        else:
            self._leave()

    def __reduce__(self) -> str:
        raise TypeError("a Checkpoint cannot be copied, or passed to another process")


def _leave(handle: _core.Handle, pin: Pin) -> None:
    """Closes without the other ranks, once this one's part of the last save is stored."""
    pin.release()
    try:
        handle.close(False)
    except CheckpointError as error:
        print(f"cistern: {error.strerror}", file=sys.stderr)


def _spell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return shlex.quote(os.fsdecode(value) if isinstance(value, os.PathLike | bytes) else str(value))
