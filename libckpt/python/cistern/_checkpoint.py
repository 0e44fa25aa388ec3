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
from ._arrays import Block, ContiguousArrays, Value, allocate
from ._errors import CheckpointError
from ._groups import Group, choose_group
from ._pending import PendingSave
from ._pinning import Pin


class Level(enum.Enum):
    """How far a save has got, which decides what it is safe from."""

    CAPTURED = 0
    """Copied out of the program's memory.

    With a buffer, it is safe from the death of the program. Without one, it survives a normal exit,
    but not a kill or a crash.
    """
    PROTECTED = 1
    """Every rank's part is stored, protected and committed.

    It is also safe from the death of Cistern's own processes and from a reboot. If the job has two
    or more nodes, and unless `protection="none"`, it is safe from the loss of one too.
    """
    DRAINED = 2
    """On backing storage, and so safe from the loss of all nodes.

    Without a buffer, PROTECTED means this too.
    """


class Checkpoint:
    """An open checkpoint: the versions that a group of processes save together under `name`.

    `options` are libckpt's settings, such as `destination="checkpoints"` or `keep=3`. `group` is a
    torch.distributed process group, an mpi4py communicator or `cistern.ALONE`; by default it is all
    the processes that were launched together.

    Every method but `reserve` is collective: all ranks must call it, and a failure raises the same
    `CheckpointError` on all. `Level` says when a version is safe, and from what.
    """

    def __init__(self, name: str, *, group: Any = None, **options: object) -> None:
        given = {key: value for key, value in options.items() if value is not None}
        # A path object is taken literally, whereas a str may have codes such as %j.
        literal = ""
        if isinstance(path := given.get("destination"), os.PathLike):
            literal = os.path.abspath(path)
            del given["destination"]
        text = os.fsencode(
            " ".join(f"{key}={_format_option(value)}" for key, value in given.items())
        )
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
        self._finalizer = weakref.finalize(self, _close_alone, self._core, self._pin, self._group)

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
        """The directory on backing storage that holds the versions."""
        return self._directory

    def save(self, version: int, arrays: Mapping[str, Value], *, deferred: bool = False) -> None:
        """Copies `arrays` as `version`, and returns once that is `Level.CAPTURED`.

        The version is stored in the background. Each save first waits for the previous one to be
        stored and, if that one failed, raises its error and saves nothing. A deferred save returns
        without waiting for the copy, and the arrays must not change until `wait(Level.CAPTURED)`
        has returned.
        """
        contiguous = ContiguousArrays(arrays, self._group, writable=False)
        self._saves += 1
        self._unpinned().save(operator.index(version), contiguous.arrays, deferred)

    def restore(self, arrays: Mapping[str, Value], version: int | None = None) -> int | None:
        """Fills `arrays` from the newest intact version, or from `version`, and returns its number.

        It returns None, and changes nothing, if there has never been a version. A shape or dtype
        that differs from the saved one is an error, which is raised before the version is read.
        """
        contiguous = ContiguousArrays(arrays, self._group, writable=True)
        restored = self._unpinned().restore(version, contiguous.arrays)
        contiguous.write_back()
        return restored

    def load(
        self, version: int | None = None
    ) -> tuple[int, dict[str, NDArray[Any] | bytearray]] | None:
        """Like `restore`, but allocates the arrays. Every rank gets each global array whole.

        It returns the version's number and the arrays by name, or None if there has never been a
        version.
        """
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
        """Prepares shared memory for saves of `nbytes` from this rank, in the background.

        One rank may call it alone. A restore or a load does the same. Otherwise the first save is
        slower, since it has to fault the pages in.
        """
        self._unpinned().reserve(max(operator.index(nbytes), 0))

    def wait(self, level: Level = Level.DRAINED) -> None:
        """Waits until the newest save has reached `level`. It also raises a drain's error."""
        self._handle.wait(Level(level).value)

    def should_save(self) -> bool:
        """Returns whether it is time to save, by the `interval=` or `mtbf=` setting."""
        return self._handle.should_save()

    def should_stop(self) -> bool:
        """Returns whether to save and exit, for a signal or because the job's time is nearly up.

        From the first call, SIGTERM and SIGUSR1 no longer end the process. Once the answer is True,
        it stays so.
        """
        return self._handle.should_stop()

    def close(self) -> None:
        """Waits for `Level.PROTECTED`, and closes the checkpoint. Calling it again does nothing."""
        self._close(together=self._group.is_usable())

    def _unpinned(self) -> _core.Handle:
        """Unpins the arena and returns the handle, for a call that may grow the arena."""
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
        # The other ranks may not have the exception, and so may never call close.
        if error is None:
            self.close()
        elif isinstance(error, SystemExit) and not error.code:
            self._close(together=False)
        else:
            self._finalizer()

    def __reduce__(self) -> str:
        raise TypeError("a Checkpoint cannot be copied, or passed to another process")


def _close(handle: _core.Handle, pin: Pin, group: Group, *, together: bool) -> None:
    """Closes the handle and the group.

    Unless `together`, it involves no other rank, and waits only until this rank's part of the last
    save is stored.
    """
    pin.release()
    try:
        handle.close(together)
    finally:
        group.close()


def _close_alone(handle: _core.Handle, pin: Pin, group: Group) -> None:
    try:
        _close(handle, pin, group, together=False)
    except CheckpointError as error:
        print(f"cistern: {error.strerror}", file=sys.stderr)


def _format_option(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return shlex.quote(str(value))
