"""Keeps a checkpoint's calls in order while PyTorch makes a save from a thread of its own."""

from __future__ import annotations

import threading

# How long to wait for an expected save to begin. After that, it is assumed that it never will.
_START_S = 60.0


class PendingSave:
    """Tracks the thread of an `async_save`. A Checkpoint owns one, and waits on it in each call."""

    def __init__(self) -> None:
        self._thread: threading.Thread | None = None
        self._begun = threading.Event()
        self._begun.set()

    def expect(self) -> None:
        """Notes that a thread is about to start for a save, and will end when the save does."""
        self.wait()
        self._begun.clear()

    def begin(self) -> None:
        """Call this at the start of every save, on the saving thread, at least once."""
        if not self._begun.is_set() and threading.current_thread() is not threading.main_thread():
            self._thread = threading.current_thread()
            self._begun.set()
        self.wait()

    def wait(self) -> None:
        """Waits until the expected save has ended, unless this is the thread that makes it."""
        self._begun.wait(_START_S)
        self._begun.set()
        if self._thread is not None and self._thread is not threading.current_thread():
            self._thread.join()
