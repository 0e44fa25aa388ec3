"""Lays Fashion-MNIST's 60,000 training images out as LABEL/NUMBER.pgm, for fashion.py.

The images and their labels are Zalando Research's, from Debian's dataset-fashion-mnist.
"""

import argparse
import gzip
from pathlib import Path

PIXELS = 28 * 28


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--source", type=Path, default="/usr/share/datasets/fashion-mnist")
    arguments = parser.parse_args()

    images = gzip.decompress((arguments.source / "train-images-idx3-ubyte.gz").read_bytes())[16:]
    labels = gzip.decompress((arguments.source / "train-labels-idx1-ubyte.gz").read_bytes())[8:]
    for label in set(labels):
        (arguments.directory / str(label)).mkdir(parents=True, exist_ok=True)
    for number, label in enumerate(labels):
        pixels = images[number * PIXELS : (number + 1) * PIXELS]
        path = arguments.directory / str(label) / f"{number:05}.pgm"
        path.write_bytes(b"P5 28 28 255\n" + pixels)


if __name__ == "__main__":
    main()
