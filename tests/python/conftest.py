"""The tests run in a buffer and without one. tests/cluster/python.sh launches them."""

import os
import re
import shutil
from pathlib import Path

import pytest

import cistern


@pytest.fixture
def destination(request):
    """The same on every rank, and new for each test."""
    return Path(os.environ["CISTERN_TEST_DIR"], re.sub(r"\W", "_", request.node.name)).absolute()


@pytest.fixture
def opened(destination):
    """Opens the test's checkpoint, as often as it likes."""
    return lambda **options: cistern.Checkpoint("state", destination=destination, **options)


@pytest.fixture
def damaged_copy(destination):
    """Flips a bit in a copy of the drained versions, of which no buffer knows, and opens that."""

    def damage(file):
        copy = destination.with_name(destination.name + "-copy")
        shutil.copytree(destination, copy, symlinks=True)
        data = bytearray((copy / "state" / file).read_bytes())
        data[len(data) // 2] ^= 1
        (copy / "state" / file).write_bytes(data)
        return cistern.Checkpoint("state", destination=copy)

    return damage
