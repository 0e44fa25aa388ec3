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
from ._groups import Group, choose_group
from ._pending import PendingSave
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
        # A path object is taken as it stands, where a str may have codes such as %j.
        literal = ""
        if isinstance(path := given.get("destination"), os.PathLike):
            literal = os.path.abspath(path)
            del given["destination"]
        text = os.fsencode(" ".join(f"{key}={_spell(value)}" for key, value in given.items()))
        self._group = choose_group(
            group, lambda: os.environ.get("BB_JOB") or literal or _core.destination(name, text)
        )
        try:
            self._core = _core.Handle(
                self._group, name, text, os.fsencode(literal), "arena" in given
            )
        except CheckpointError:
            self._group.close()
            raise
        self._pin = Pin()
        self._saves = 0
        self._pending = PendingSave()
        self._directory = self._core.directory()
        self._finalizer = weakref.finalize(self, _leave, self._core, self._pin, self._group)

    @property
    def _handle(self) -> _core.Handle:
        self._pending.wait()
        return self._core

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
        return self._directory

    def save(self, version: int, arrays: Mapping[str, Value], *, deferred: bool = False) -> None:
        """Captures `arrays` as `version`, and returns once they have been copied.

        It first waits for the save before to be stored, and raises that one's error. A deferred
        save returns at once, and the arrays must not change until `wait(Level.CAPTURED)`.
        """
        staged = Staged(arrays, self._group, writable=False)
        self._saves += 1
        self._unpinned().save(operator.index(version), staged.arrays, deferred)

    def restore(self, arrays: Mapping[str, Value], version: int | None = None) -> int | None:
        """Fills `arrays` from the newest intact version, or from `version`, and returns its number.

        It returns None if there has never been one. A shape or dtype that differs from the saved
        one is an error before any array changes.
        """
        staged = Staged(arrays, self._group, writable=True)
        restored = self._unpinned().restore(version, staged.arrays)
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

    def reserve(self, nbytes: int) -> None:
        """Local. Readies the arena for saves of that size, behind the program.

        A restore or a load does so too. Otherwise the first save pays for fresh pages.
        """
        self._unpinned().reserve(max(operator.index(nbytes), 0))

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
        self._close(together=self._group.is_usable())

    def _unpinned(self) -> _core.Handle:
        """For a call that may grow the arena."""
        handle = self._handle
        self._pin.release()
        return handle

    def _close(self, *, together: bool) -> None:
        handle = self._handle
        if self._finalizer.detach():
            _close(handle, self._pin, self._group, together=together)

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
        elif isinstance(error, SystemExit) and not error.code:
            self._close(together=False)
        else:
            self._finalizer()

    def __reduce__(self) -> str:
        raise TypeError("a Checkpoint cannot be copied, or passed to another process")


def _close(handle: _core.Handle, pin: Pin, group: Group, *, together: bool) -> None:
    """Without the other ranks, it waits only until this one's part of the last save is stored."""
    pin.release()
    try:
        handle.close(together)
    finally:
        group.close()


def _leave(handle: _core.Handle, pin: Pin, group: Group) -> None:
    try:
        _close(handle, pin, group, together=False)
    except CheckpointError as error:
        print(f"cistern: {error.strerror}", file=sys.stderr)


def _spell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return shlex.quote(str(value))
