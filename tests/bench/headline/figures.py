"""The headline ratios and their targets, and how to find each in its benchmark's output."""

import re
from dataclasses import dataclass
from enum import Enum
from pathlib import Path


class Bound(Enum):
    AT_MOST = "≤"
    AT_LEAST = "≥"


@dataclass(frozen=True)
class Headline:
    """The number after `label`, in the part of `benchmark`'s output that `heading` begins.

    Both are regular expressions. A heading is a line that is not indented.
    """

    title: str
    bound: Bound
    target: float
    benchmark: str
    label: str
    heading: str = ".*"


@dataclass(frozen=True)
class Figure:
    headline: Headline
    ratio: float

    @property
    def margin(self) -> float:
        """How many times better than its target it is."""
        ratio, target = max(self.ratio, 1e-9), self.headline.target
        return target / ratio if self.headline.bound is Bound.AT_MOST else ratio / target

    @property
    def is_met(self) -> bool:
        return self.margin >= 1


MOST, LEAST = Bound.AT_MOST, Bound.AT_LEAST
TMPFS = r"(4 ranks|1 rank) x \d+ MiB, device on tmpfs"
MIRROR, PARITY = "protection=mirror", "protection=parity"
PROTECTED, RESUMED = "save to protected / device write", "restore after a loss / device write"
TRAINED = "alone / the device alone"

# A save with parity is left out: it is protected by the mirror's work, so its ratio would flatter.
# fmt: off
GROUPS = {
    "Checkpoints, in time": (
        Headline("Blocked in a save / memcpy", MOST, 1.3,
                 "checkpoints", "blocked / memcpy", TMPFS),
        Headline("Blocked in a deferred save / memcpy", MOST, 0.1,
                 "checkpoints", "blocked, deferred / memcpy", TMPFS),
        Headline("Save to drained / write and fsync", MOST, 1.2,
                 "checkpoints", r"save to drained / write \+ fsync", TMPFS),
        Headline("Verified restore / read", MOST, 1.3,
                 "checkpoints", "verified restore / read", TMPFS),
        Headline("Save to mirrored / device write", MOST, 2.5, "protection", PROTECTED, MIRROR),
        Headline("Restore from a mirror / device write", MOST, 1.8, "protection", RESUMED, MIRROR),
        Headline("Restore from parity / device write", MOST, 3, "protection", RESUMED, PARITY),
        Headline("Blocked in PyTorch / its own save", MOST, 0.2,
                 "pytorch", r"blocked / dcp\.save", ".* on tmpfs"),
    ),
    "Files, in speed": (
        Headline("Write / bare disk", LEAST, 1.2,
                 "streams", r"write \+ fsync, 1 MiB, plain / bare"),
        Headline("Direct cold read / bare disk", LEAST, 0.9,
                 "streams", "cold read with O_DIRECT, plain / bare"),
        Headline("Intercepted write / bare disk", LEAST, 2,
                 "streams", r"write \+ fsync, 1 MiB, intercepted / bare"),
        Headline("Intercepted cold read / bare disk", LEAST, 1.2,
                 "streams", "cold read, 1 MiB, intercepted / bare"),
        Headline("Intercepted 4 KiB writes / bare disk", LEAST, 1.5,
                 "streams", r"write \+ fsync, 4 KiB, intercepted / bare"),
        Headline("Random 4 KiB cold reads / bare disk", LEAST, 0.8,
                 "streams", "random cold read, 4 KiB, intercepted / bare"),
        Headline("One shared file / a file each", LEAST, 0.9,
                 "files", "shared-file write / file-per-process", "disk"),
        Headline("Create / an empty FUSE server", LEAST, 0.6,
                 "files", "create / a server that does nothing"),
        Headline("Remote read / raw RMA", LEAST, 0.75,
                 "files", "read of another node's file / raw RMA"),
        Headline("Intercepted remote read / raw RMA", LEAST, 0.75,
                 "files", "the same intercepted"),
        Headline("Remote read / a shaped link", LEAST, 0.9, "wire", "read / the link's rate"),
        Headline("Mirroring / a shaped link", LEAST, 0.9, "wire", "mirror / the link's rate"),
        Headline("Two links / one, the worse of both", LEAST, 1.7,
                 "wire", r"\w+ on two links / on one"),
    ),
    "Staging and datasets, in speed": (
        Headline("Stage-in of large files / cp", LEAST, 1.5,
                 "staging", r"stage-in of \d+ x \d+ MiB / cp and sync"),
        Headline("Stage-out of large files / cp", LEAST, 1.5, "staging", "stage-out / cp and sync"),
        Headline("Stage-in of small files / cp -r", LEAST, 2,
                 "staging", r"stage-in of [\d,]+ x 4 KiB / cp -r and sync"),
        Headline("S3 / rclone, the worst of six", LEAST, 1,
                 "s3", r"\w+ (?:up|down) +[\d.]+ +[\d.]+"),
        Headline("Warm epoch / an empty FUSE server", LEAST, 0.9,
                 "datasets", "warm 4 KiB files / a server that does nothing"),
        Headline("First epoch / a cold disk", LEAST, 2,
                 "datasets", "first epoch, with its prefill / cold source"),
        Headline("3D U-Net accelerators / bare disk", LEAST, 1, "training", TRAINED, "unet3d:.*"),
        Headline("RetinaNet accelerators / bare disk", LEAST, 1,
                 "training", TRAINED, "retinanet:.*"),
    ),
    "Waiting, in time": (
        Headline("Slow reads beside a writer / alone", MOST, 2,
                 "files", "99th percentile beside a writer / alone"),
        Headline("First byte, lazy / after stage-in", MOST, 0.1,
                 "staging", r"first byte of \d+ GiB, lazy / waiting"),
        Headline("Job start with a buffer / without", MOST, 1.5,
                 "startup", "with, less those cycles / without"),
    ),
}
# fmt: on


def extract(headline: Headline, output: str) -> Figure | None:
    """The worst, if several lines match."""
    row = re.compile(rf" *(?:{headline.label}) +(\d+\.\d+)(?: |$)")
    heading, found = "", []
    for line in output.splitlines():
        if match := row.match(line):
            if re.fullmatch(headline.heading, heading):
                found.append(Figure(headline, float(match[1])))
        elif line[:1].strip():
            heading = line
    return min(found, key=lambda figure: figure.margin, default=None)


def figure_in(folder: Path, headline: Headline) -> Figure | None:
    path = folder / f"{headline.benchmark}.txt"
    return extract(headline, path.read_text(errors="replace")) if path.exists() else None
