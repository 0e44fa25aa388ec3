"""NumPy arrays. All ranks of a launch run these together, with mpi4py if CISTERN_TEST_MPI."""

import os
import sys

import numpy as np
import pytest

import cistern
from cistern import Block, CheckpointError

if os.environ.get("CISTERN_TEST_MPI"):
    from mpi4py import MPI

    def test_a_communicator_has_a_checkpoint_of_its_own(destination):
        side = MPI.COMM_WORLD.rank % 2
        half = MPI.COMM_WORLD.Split(side)
        with cistern.Checkpoint(f"side{side}", destination=destination, group=half) as checkpoint:
            checkpoint.save(1, {"rank": np.array([MPI.COMM_WORLD.rank])})
            assert checkpoint.load()[1]["rank"].ravel().tolist() == list(range(side, RANKS, 2))


RANKS = int(os.environ["CISTERN_TEST_RANKS"])
GRID = np.arange(35.0).reshape(7, 5)


def rows_of(checkpoint, array):
    first, last = (7 * rank // checkpoint.size for rank in (checkpoint.rank, checkpoint.rank + 1))
    return Block(array[first:last], shape=array.shape, offset=(first, 0))


def test_the_launch_is_one_group_and_starts_no_library_unasked(opened):
    with opened() as checkpoint:
        assert checkpoint.size == RANKS
    assert "torch" not in sys.modules
    assert ("mpi4py" in sys.modules) == bool(os.environ.get("CISTERN_TEST_MPI"))


def test_each_rank_gets_its_own_back(opened):
    with opened() as checkpoint:
        rank = checkpoint.rank
        checkpoint.save(
            1, {"own": np.full(2, rank), "bytes": b"x" * rank, "step": Block(np.array([9]))}
        )
    own, raw = np.zeros(2, int), bytearray(rank)
    with opened() as checkpoint:
        assert checkpoint.restore({"own": own, "bytes": raw}) == 1
        loaded = checkpoint.load()[1]
    assert (own.tolist(), raw) == ([rank, rank], b"x" * rank)
    assert loaded["own"][:, 0].tolist() == list(range(RANKS))
    assert (loaded["step"], loaded["bytes"]) == (9, raw)


def test_blocks_are_restored_on_any_number_of_ranks():
    """Each launch finds what the one before it saved."""
    with cistern.Checkpoint("grid", destination="shared-by-launches") as checkpoint:
        mine = rows_of(checkpoint, np.zeros_like(GRID))
        version = checkpoint.restore({"grid": mine}) or 0
        assert version == int(os.environ["CISTERN_TEST_LAUNCHES_BEFORE"])
        np.testing.assert_array_equal(mine.array, rows_of(checkpoint, GRID * version).array)
        checkpoint.save(version + 1, {"grid": rows_of(checkpoint, GRID * (version + 1))})
        checkpoint.wait()


def test_one_ranks_mistake_is_raised_on_all(opened):
    with opened() as checkpoint:
        last = checkpoint.rank == RANKS - 1
        with pytest.raises(CheckpointError, match=f"rank {RANKS - 1}: .*dtype, object"):
            checkpoint.save(1, {"a": np.zeros(1, object if last else int)})
        with pytest.raises(CheckpointError, match="disagree on the version"):
            checkpoint.save(2 if last else 1, {"a": np.zeros(1)})
        with pytest.raises(CheckpointError, match="disagree: some call"):
            checkpoint.wait() if last else checkpoint.should_save()
        checkpoint.save(1, {"a": np.zeros(1)})


def test_a_process_may_keep_to_itself(opened, destination):
    with opened() as together:
        name = f"rank{together.rank}"
    with cistern.Checkpoint(name, destination=destination, group=cistern.ALONE) as alone:
        alone.save(1, {"a": np.ones(3)})
        assert alone.load()[1]["a"].shape == (3,)
