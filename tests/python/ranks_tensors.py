"""torch.distributed.checkpoint. Every rank of a launch runs these together."""

import os

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.tensor import Replicate, Shard, distribute_tensor, init_device_mesh

import cistern
from cistern.torch import Reader, Writer

WHOLE = torch.arange(7 * 11.0).reshape(7, 11)


@pytest.fixture(scope="module", autouse=True)
def mesh():
    dist.init_process_group("gloo")
    yield init_device_mesh("cpu", (dist.get_world_size(),))
    dist.destroy_process_group()


def sharded(mesh, tensor):
    placements = {"rows": Shard(0), "columns": Shard(1), "copies": Replicate()}
    return {name: distribute_tensor(tensor.clone(), mesh, [p]) for name, p in placements.items()}


def assert_all_are(state, whole):
    for name, tensor in state.items():
        assert torch.equal(tensor.full_tensor(), whole), name


def test_shards_are_loaded_on_any_number_of_ranks(mesh):
    """Each launch finds what the one before it saved."""
    version = int(os.environ["CISTERN_TEST_LAUNCHES_BEFORE"])
    with cistern.Checkpoint("shards", destination="shared-by-launches") as checkpoint:
        reader = Reader(checkpoint)
        assert reader.version == (version or None)
        for each in (
            (reader, dcp.FileSystemReader("shared-by-launches/shards/latest")) if version else ()
        ):
            state = sharded(mesh, WHOLE * 0)
            dcp.load(state, storage_reader=each)
            assert_all_are(state, WHOLE * version)
        dcp.save(
            sharded(mesh, WHOLE * (version + 1)), storage_writer=Writer(checkpoint, version + 1)
        )
        checkpoint.wait()


def test_one_ranks_mistake_is_raised_on_all_and_later_saves_work(opened):
    last = dist.get_rank() == dist.get_world_size() - 1
    with opened() as checkpoint:
        state = {f"w{dist.get_rank()}": torch.ones(2, device="meta" if last else "cpu")}
        with pytest.raises(dcp.CheckpointException, match="meta device"):
            dcp.save(state, storage_writer=Writer(checkpoint, 1))
        with pytest.raises(dcp.CheckpointException, match="disagree on the version"):
            dcp.save({"w": WHOLE}, storage_writer=Writer(checkpoint, 2 if last else 1))
        with pytest.raises(dcp.CheckpointException, match="ranks that opened the checkpoint"):
            dcp.save({"w": WHOLE}, storage_writer=Writer(checkpoint, 1), no_dist=True)
        dcp.save({"w": WHOLE}, storage_writer=Writer(checkpoint, 1))
        assert Reader(checkpoint).version == 1


def test_a_process_group_has_a_checkpoint_of_its_own(destination):
    side = dist.get_rank() % 2
    group = [dist.new_group(range(each, dist.get_world_size(), 2)) for each in (0, 1)][side]
    with cistern.Checkpoint(f"side{side}", destination=destination, group=group) as checkpoint:
        dcp.save({"w": WHOLE + side}, storage_writer=Writer(checkpoint, 1), process_group=group)
        state = {"w": WHOLE * 0}
        dcp.load(state, storage_reader=Reader(checkpoint), process_group=group)
    assert torch.equal(state["w"], WHOLE + side)


def test_a_checkpoint_leaves_torch_distributed_and_the_process_as_they_were(opened):
    pair = dist.new_group([0, 1])
    counts = []
    for _ in range(3):
        if dist.get_rank() < 2:
            opened(group=pair).close()
        counts.append(len(os.listdir("/proc/self/fd")))
    assert counts[1] == counts[2]
    dist.barrier(dist.new_group())
