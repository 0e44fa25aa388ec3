"""What every file of the soak must hold, which follows from a key alone."""

import random
from pathlib import Path

SIZES = (0, 1, 100, 4096, 4097, 33_000, 70_001, 300_000, 1_048_577)
LARGE_BYTES = 4_500_000  # Enough for a segment of its own.
INPUTS = tuple(f"{folder}/{number}" for folder in ("a", "a/deep", "b") for number in range(16))
BLOCK_BYTES = 47_008  # Of the shared file, so that neighbours share pages.
RECORD_BYTES = 200


def contents(key: str, size: int | None = None) -> bytes:
    dice = random.Random(key)
    if size is None:
        size = LARGE_BYTES if dice.random() < 0.02 else dice.choice(SIZES)
    return dice.randbytes(size)


def block(tag: str, place: int, version: int) -> bytes:
    """Version 0 is the hole that is there before any write."""
    return contents(f"{tag}/{place}/{version}", BLOCK_BYTES) if version else bytes(BLOCK_BYTES)


def record(tag: str, rank: int, step: int) -> bytes:
    """One line of the log that all ranks append to."""
    head = f"{rank} {step} "
    return (head + contents(tag + head, RECORD_BYTES).hex())[: RECORD_BYTES - 1].encode() + b"\n"


def difference(found: bytes, wanted: bytes) -> str:
    """Says where two that differ do so."""
    pairs = enumerate(zip(found, wanted, strict=False))
    first = next((at for at, (one, other) in pairs if one != other), None)
    where = "" if first is None else f", and differs at {first}: {found[first : first + 8].hex()}"
    return f"has {len(found)} bytes of {len(wanted)}{where}"


def make_inputs(top: Path) -> None:
    for name in INPUTS:
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_bytes(contents(name))
