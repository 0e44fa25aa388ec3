"""Compares what jobs have left on backing storage with what they promised."""

import re
from array import array
from collections import Counter
from pathlib import Path

from cluster import SoakError, expect, run
from contents import BLOCK_BYTES, RECORD_BYTES, block, contents, difference, record

ACTOR_ELEMENTS = 600_000
# With when=closed, a larger file may drain out of order.
MARKER_BYTES = 1 << 20

Promises = list[list[str]]


def notes_of(home: Path, tag: str, kind: str) -> list[str]:
    """The lines of one kind that a job's tasks have noted, less that word."""
    lines = [line for path in home.glob(f"{tag}.*.notes") for line in path.read_text().splitlines()]
    return [line[len(kind) + 1 :] for line in lines if line.split()[0] == kind]


def expect_same(path: Path, found: bytes, wanted: bytes) -> None:
    if found != wanted:
        raise SoakError(f"{path} {difference(found, wanted)}")


def check_outputs(top: Path, tag: str, promises: Promises, *, whole: bool = False) -> Counter[str]:
    """Every file must be one that the job wrote, and all that was promised must be there.

    A file whose writer was stopped may be cut short, unless `whole`: it is then NAME.partial.
    """
    files = {str(path.relative_to(top)): path for path in top.rglob("*") if not path.is_dir()}
    finished = {words[1] for words in promises if words[0] == "file"}
    latest = {f"{words[1]}/latest": int(words[2]) for words in promises if words[0] == "latest"}
    blocks = {int(words[1]): int(words[2]) for words in promises if words[0] == "block"}
    records = {record(tag, *map(int, words[1:])) for words in promises if words[0] == "record"}
    due = finished | set(latest) | {"shared" for _ in blocks} | {"log" for _ in records}
    expect(due <= set(files), f"{top} lacks {sorted(due - set(files))}")
    removed = {words[1] for words in promises if words[0] == "removal"} & set(files)
    expect(not removed, f"{top} still has {sorted(removed)}")

    checked: Counter[str] = Counter(files=len(files))
    for name, path in files.items():
        found = path.read_bytes()
        checked["bytes"] += len(found)
        if name == "shared":
            check_blocks(path, found, tag, blocks)
        elif name == "log":
            check_records(path, found, tag, records)
        elif name.endswith("/latest"):
            check_latest(path, found, tag, latest.get(name, -1))
        else:
            own = re.fullmatch(r"(\d+/(next-)?\d+|common/(scratch-)?\d+-\d+)(\.partial)?", name)
            expect(own is not None, f"{path} is no file of the job's")
            wanted = contents(f"{tag}/{name.removesuffix('.partial')}")
            short = name.endswith(".partial") or not (whole or name in finished)
            expect_same(path, found, wanted[: len(found)] if short else wanted)
    return checked


def check_latest(path: Path, found: bytes, tag: str, promised: int) -> None:
    """The next rename may have been made, and not noted."""
    steps = range(max(promised, 0), promised + 2)
    wanted = [contents(f"{tag}/{path.parent.name}/next-{step}") for step in steps]
    expect_same(path, found, found if found in wanted else wanted[0])


def check_blocks(path: Path, found: bytes, tag: str, promised: dict[int, int]) -> None:
    """A write that had not returned may have changed any of its bytes."""
    for place in {*promised, *range(-(-len(found) // BLOCK_BYTES))}:
        version = promised.get(place, 0)
        part = found[place * BLOCK_BYTES : (place + 1) * BLOCK_BYTES]
        old, new = block(tag, place, version), block(tag, place, min(version + 1, 2))
        if part not in (old, new):
            mixed = all(byte in pair for byte, *pair in zip(part, old, new, strict=False))
            fits = mixed and (version == 0 or len(part) == BLOCK_BYTES)
            expect(fits, f"block {place} of {path}, at version {version}, {difference(part, old)}")


def check_records(path: Path, found: bytes, tag: str, promised: set[bytes]) -> None:
    """An append that failed may have been made, and so be there twice."""
    lines = [found[at : at + RECORD_BYTES] for at in range(0, len(found), RECORD_BYTES)]
    for number, line in enumerate(lines):
        head = re.match(rb"(\d+) (\d+) ", line)
        sound = head is not None and line == record(tag, int(head[1]), int(head[2]))
        expect(sound, f"record {number} of {path} is {line[:24]!r}")
    expect(promised <= set(lines), f"{path} lacks {len(promised - set(lines))} records")


def overtaken(top: Path) -> set[Path]:
    """The files that are missing, though the one that their rank closed next has drained."""
    named = (path for path in top.glob("[0-9]/[1-9]*") if path.name.isdigit())
    later = (path for path in named if path.stat().st_size <= MARKER_BYTES)
    earlier = (path.with_name(str(int(path.name) - 1)) for path in later)
    return {path for path in earlier if not path.exists()}


def adopt_unreleased(top: Path, promises: Promises, output: str) -> set[Path]:
    """Gives their names to the closed files that have drained as NAME.partial, with a warning.

    A worker that is killed between a close and the kernel's release cannot know it was the last.
    """
    closed = (top / words[1] for words in promises if words[0] == "file")
    found = {path for path in closed if Path(f"{path}.partial").exists() and not path.exists()}
    for path in found:
        expect(f"{path}.partial" in output, f"{path} is partial without a warning")
        Path(f"{path}.partial").rename(path)
    return found


def check_versions(checkpoint_set: Path) -> tuple[int, Counter[str]]:
    """Checks each of the actor's versions, and returns the latest; 0 if there is none.

    HDF5's own tool reads them too, so that a checksum of wrong bytes does not pass.
    """
    versions = [path for path in checkpoint_set.glob("[0-9]*") if path.name.isdigit()]
    raw = checkpoint_set.parent / "dump"
    for path in versions:
        run("bbctl", "verify", path)
        run("h5dump", "-d", "/state", "-b", "LE", "-o", raw, path / "checkpoint.h5")
        first = 1_000_000 * int(path.name)
        wanted = array("q", range(first, first + ACTOR_ELEMENTS)).tobytes()
        expect_same(path, raw.read_bytes(), wanted)
    link = checkpoint_set / "latest"
    latest = int(link.readlink().name) if link.is_symlink() else 0
    expect(latest == 0 or link.exists(), f"{link} leads nowhere")
    return latest, Counter(checkpoints=len(versions), bytes=len(versions) * ACTOR_ELEMENTS * 8)
