"""Keeps a checkpoint's calls in order while PyTorch makes a save from a thread of its own."""

from __future__ import annotations

import threading

# A thread that has not begun by then never will.
_START_S = 60.0


class PendingSave:
    def __init__(self) -> None:
        self._thread: threading.Thread | None = None
        self._begun = threading.Event()
        self._begun.set()

    def expect(self) -> None:
        """A thread is about to be started for the save, and will end with it."""
        self.wait()
        self._begun.clear()

    def begin(self) -> None:
        """Comes at the start of every save, perhaps more than once."""
        if not self._begun.is_set() and threading.current_thread() is not threading.main_thread():
            self._thread = threading.current_thread()
            self._begun.set()
        self.wait()

    def wait(self) -> None:
        self._begun.wait(_START_S)
        self._begun.set()
        if self._thread is not None and self._thread is not threading.current_thread():
            self._thread.join()
