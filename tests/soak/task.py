"""One rank of a soak job. It reads and writes known contents, and notes what it has finished.

Its notes are on backing storage, in TAG.RANK.notes. A "done" there is a promise: the call returned,
so the bytes must outlast whatever happens to the job. A call that fails is noted, and made again.
"""

import argparse
import os
import random
import time
from collections.abc import Callable
from pathlib import Path

from contents import BLOCK_BYTES, INPUTS, block, contents, difference, record

TIMEOUT_SECONDS = 120
PAUSE_SECONDS = 0.3


class Task:
    def __init__(self, tag: str) -> None:
        self.tag = tag
        self.rank = int(os.environ["SLURM_PROCID"])
        self.ranks = int(os.environ["SLURM_NTASKS"])
        self.dice = random.Random(f"{tag}/{self.rank}")
        self.notes = os.open(f"{tag}.{self.rank}.notes", os.O_WRONLY | os.O_CREAT | os.O_APPEND)

    def note(self, line: str) -> None:
        os.write(self.notes, f"{line}\n".encode())

    def insist(self, action: Callable[..., None], *arguments: object) -> None:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while True:
            try:
                return action(*arguments)
            except OSError as error:
                self.note(f"error {action.__name__}: {error}")
                if time.monotonic() > deadline:
                    raise
                time.sleep(PAUSE_SECONDS)

    def compare(self, path: Path, found: bytes, wanted: bytes) -> None:
        if found != wanted:
            self.note(f"wrong {path} {difference(found, wanted)}")

    def read_file(self, path: Path, key: str) -> None:
        self.compare(path, path.read_bytes(), contents(key))

    def write_file(self, top: Path, name: str) -> None:
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        with open(top / name, "wb", buffering=0) as file:
            left = memoryview(contents(f"{self.tag}/{name}"))
            while left:
                left = left[file.write(left[: self.dice.choice((5000, 1 << 17, 1 << 23))]) :]
            if self.dice.random() < 0.2:
                os.fsync(file.fileno())

    def replace_latest(self, top: Path, step: int) -> None:
        self.write_file(top, f"{self.rank}/next-{step}")
        (top / f"{self.rank}/next-{step}").rename(top / f"{self.rank}/latest")

    def make_and_remove(self, top: Path, step: int) -> None:
        self.write_file(top, f"common/scratch-{self.rank}-{step}")
        (top / f"common/scratch-{self.rank}-{step}").unlink()

    def write_block(self, top: Path, place: int, version: int) -> None:
        with open(os.open(top / "shared", os.O_WRONLY | os.O_CREAT, 0o644), "wb") as file:
            file.seek(place * BLOCK_BYTES)
            file.write(block(self.tag, place, version))

    def append(self, top: Path, step: int) -> None:
        with open(top / "log", "ab") as file:
            file.write(record(self.tag, self.rank, step))

    def read_block(self, top: Path, place: int) -> None:
        with open(top / "shared", "rb") as file:
            file.seek(place * BLOCK_BYTES)
            self.compare(top / "shared", file.read(BLOCK_BYTES), block(self.tag, place, 2))

    def write(self, top: Path, step: int) -> None:
        for name in (f"{self.rank}/{step}", f"common/{self.rank}-{step}"):
            self.insist(self.write_file, top, name)
            self.note(f"done file {name}")
        self.insist(self.replace_latest, top, step)
        self.note(f"done latest {self.rank} {step}")

    def share(self, top: Path, step: int) -> None:
        """Each block of the shared file is written in one step, and overwritten in the next."""
        place, version = step // 2 * self.ranks + self.rank, step % 2 + 1
        self.insist(self.write_block, top, place, version)
        self.note(f"done block {place} {version}")
        self.insist(self.append, top, step)
        self.note(f"done record {self.rank} {step}")
        self.insist(self.make_and_remove, top, step)
        self.note(f"done removal common/scratch-{self.rank}-{step}")

    def read_neighbour(self, top: Path) -> None:
        """The last that another node has promised must be seen here at once."""
        notes = Path(f"{self.tag}.{(self.rank + 1) % self.ranks}.notes")
        for line in notes.read_text().split("\n")[-7:-1] if notes.exists() else []:
            match line.split():
                case ["done", "file", name]:
                    self.insist(self.read_file, top / name, f"{self.tag}/{name}")
                case ["done", "block", place, "2"]:
                    self.insist(self.read_block, top, int(place))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tag", help="names the job, and is part of every key")
    parser.add_argument("steps", type=int)
    parser.add_argument("--read", type=Path, help="where the inputs are")
    parser.add_argument("--write", type=Path, help="where the outputs go")
    parser.add_argument("--share", action="store_true", help="write shared files too, and remove")
    options = parser.parse_args()
    task = Task(options.tag)
    unread = task.dice.sample(INPUTS, len(INPUTS)) if options.read else []
    for step in range(options.steps):
        for name in unread[step :: options.steps]:
            task.insist(task.read_file, options.read / name, name)
        if options.write:
            task.write(options.write, step)
            if options.share:
                task.share(options.write, step)
            task.read_neighbour(options.write)
        time.sleep(task.dice.uniform(0, 2 * PAUSE_SECONDS))
    task.note("end")


if __name__ == "__main__":
    main()
