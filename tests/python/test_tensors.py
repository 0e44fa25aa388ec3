"""torch.distributed.checkpoint, in one process."""

import subprocess
import sys
from unittest import mock

import pytest
import torch
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.format_utils import dcp_to_torch_save

from cistern import CheckpointError, _core
from cistern._pinning import Pin
from cistern.torch import Reader, Writer
from cistern.torch._part import Part

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is disabled")

DTYPES = (
    "bool uint8 int8 int16 int32 int64 uint16 "
    "float16 bfloat16 float32 float64 complex64 float8_e4m3fn"
)


def state(seed):
    torch.manual_seed(seed)
    return {
        **{name: (torch.rand(3, 5) * 3).to(getattr(torch, name)) for name in DTYPES.split()},
        "large": torch.rand(700_001),
        "turned": torch.rand(900, 1001).T,
        "slice": torch.rand(10, 10)[2:5],
        "strided": torch.rand(10)[::5][1:],
        "conjugate": torch.rand(4, dtype=torch.complex64).conj(),
        "scalar": torch.rand(()),
        "empty": torch.rand(0, 4),
        "parameter": torch.nn.Parameter(torch.rand(2)),
        "nested": {"step": seed, "note": f"run {seed}"},
    }


def assert_same(got, expected):
    assert got.keys() == expected.keys()
    for name, value in expected.items():
        if isinstance(value, torch.Tensor):
            assert (got[name].dtype, got[name].shape) == (value.dtype, value.shape), name
            assert torch.equal(got[name].to(torch.complex128), value.to(torch.complex128)), name
        else:
            assert got[name] == value


@pytest.mark.parametrize("arena", [None, "1MiB"])
def test_every_kind_of_tensor_loads_with_our_reader_and_with_the_stock_one(
    opened, destination, arena
):
    with opened(arena=arena) as checkpoint:
        saved = state(1)
        dcp.save(saved, storage_writer=Writer(checkpoint, 10))
        saved["large"].zero_()
        loaded = state(2)
        dcp.load(loaded, storage_reader=Reader(checkpoint))
        assert_same(loaded, state(1))
        checkpoint.wait()

    latest = destination / "state/latest"
    loaded = state(3)
    dcp.load(loaded, checkpoint_id=latest)
    assert_same(loaded, state(1))
    dcp_to_torch_save(latest, destination / "model.pt")
    assert_same(torch.load(destination / "model.pt"), state(1))
    subprocess.run(["bbctl", "verify", destination], check=True)
    assert "torch-dcp" in subprocess.check_output(["bbctl", "checkpoints", destination], text=True)


def test_one_writer_and_one_reader_serve_many_versions(opened, destination):
    with opened(keep=2) as checkpoint:
        writer, reader, loaded = Writer(checkpoint), Reader(checkpoint), {"w": torch.zeros(2)}
        for step in (1, 2, 3):
            dcp.save({"w": torch.full((2,), step)}, storage_writer=writer, checkpoint_id=str(step))
            checkpoint.wait()
            dcp.load(loaded, storage_reader=reader)
            assert (reader.version, loaded["w"].tolist()) == (step, [step, step])
        dcp.load(loaded, storage_reader=reader, checkpoint_id="2")
        assert loaded["w"].tolist() == [2, 2]
    assert sorted(path.name for path in destination.glob("state/[0-9]*")) == ["2", "3"]


def test_async_saves_are_waited_for_by_the_next_call_and_by_the_close(opened):
    with opened() as checkpoint:
        writer = Writer(checkpoint)
        for step in (1, 2, 3):
            dcp.async_save({"w": torch.full((3,), step)}, storage_writer=writer, checkpoint_id=step)
        assert Reader(checkpoint).version == 3
        dcp.async_save({"w": torch.full((3,), 4)}, storage_writer=Writer(checkpoint, 4))
    with opened() as checkpoint:
        loaded = {"w": torch.zeros(3)}
        dcp.load(loaded, storage_reader=Reader(checkpoint))
    assert loaded["w"].sum() == 12


def test_tensors_can_still_be_resized_after_a_save_and_a_load(opened):
    saved, loaded = torch.ones(3), torch.zeros(3)
    with opened() as checkpoint:
        dcp.save({"w": saved}, storage_writer=Writer(checkpoint, 1))
        dcp.load({"w": loaded}, storage_reader=Reader(checkpoint))
    assert saved.resize_(300).shape == loaded.resize_(300).shape


def test_a_call_from_within_a_call_is_refused(opened):
    """As from a signal handler."""
    with opened() as checkpoint:
        interrupt = mock.patch.object(Part, "fill", side_effect=lambda *_: checkpoint.wait())
        with interrupt, pytest.raises(dcp.CheckpointException, match="should_stop"):
            dcp.save({"w": torch.ones(3)}, storage_writer=Writer(checkpoint, 1))


@pytest.mark.parametrize("file", ["2/__0_0.distcp", "2/.metadata"])
def test_a_damaged_version_is_skipped_before_any_tensor_changes(opened, damaged_copy, file):
    with opened() as checkpoint:
        for step in (1, 2):
            dcp.save({"w": torch.full((5000,), step)}, storage_writer=Writer(checkpoint, step))
            checkpoint.wait()
    with damaged_copy(file) as checkpoint:
        reader, loaded = Reader(checkpoint), {"w": torch.zeros(5000)}
        dcp.load(loaded, storage_reader=reader)
        assert (reader.version, loaded["w"].sum()) == (1, 5000)
        with pytest.raises(CheckpointError, match=r"version 2 .* is damaged"):
            Reader(checkpoint, 2)


@pytest.mark.filterwarnings("ignore:.*quantize")
@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (
            lambda: torch.quantize_per_tensor(torch.ones(2), 0.1, 0, torch.qint8),
            "dtype, torch.qint8, is not",
        ),
        (lambda: torch.ones(2, device="meta"), "meta device"),
        (lambda: torch.eye(2).to_sparse(), "not dense"),
    ],
)
def test_what_cannot_be_saved_is_named_and_later_saves_work(opened, make, reason):
    with opened() as checkpoint:
        with pytest.raises(dcp.CheckpointException, match=f"cannot save 'bad'.*{reason}"):
            dcp.save({"good": torch.ones(2), "bad": make()}, storage_writer=Writer(checkpoint, 1))
        assert Reader(checkpoint).version is None
        dcp.save({"good": torch.ones(2)}, storage_writer=Writer(checkpoint, 1))
        assert Reader(checkpoint).version == 1


def test_a_save_without_its_index_is_never_committed(opened, destination):
    with opened(arena="1MiB") as checkpoint:
        writer = Writer(checkpoint, 1)
        with (
            mock.patch.object(writer, "finish", side_effect=MemoryError),
            pytest.raises(dcp.CheckpointException),
        ):
            dcp.save({"w": torch.ones(1_000_000)}, storage_writer=writer)
        with pytest.raises(CheckpointError, match="never committed"):
            checkpoint.wait()
        dcp.save({"w": torch.ones(2)}, storage_writer=Writer(checkpoint, 2))
        checkpoint.wait()
    assert sorted(path.name for path in destination.glob("state/[!.]*")) == ["2", "latest"]
    assert not list(destination.glob("state/.cistern*"))


def test_mistakes_at_a_load_say_what_is_wrong(opened):
    with opened() as checkpoint:
        with pytest.raises(dcp.CheckpointException, match="state' holds no version"):
            dcp.load({"w": torch.ones(2)}, storage_reader=Reader(checkpoint))
        dcp.save({"w": torch.ones(2, 3)}, storage_writer=Writer(checkpoint, 1))
        loaded = {"w": torch.zeros(3, 2)}
        with pytest.raises(dcp.CheckpointException, match=r"(?s)Size mismatch.*2, 3.*3, 2"):
            dcp.load(loaded, storage_reader=Reader(checkpoint))
        assert loaded["w"].sum() == 0
        with pytest.raises(CheckpointError, match="has no version 4"):
            Reader(checkpoint, 4)
        with pytest.raises(CheckpointError, match=r"cistern\.torch\.Reader"):
            checkpoint.restore({"w": loaded["w"].numpy()})
        with pytest.raises(CheckpointError, match="holds torch-dcp"):
            checkpoint.load()


def test_mistakes_at_a_save_say_what_is_wrong(opened):
    with pytest.raises(TypeError, match=r"cistern\.Checkpoint"):
        Writer("checkpoints")
    with opened() as checkpoint:
        with pytest.raises(dcp.CheckpointException, match="give the Writer a version"):
            dcp.save({"w": torch.ones(2)}, storage_writer=Writer(checkpoint))
        with pytest.raises(CheckpointError, match="'step-1' is no version"):
            dcp.save(
                {"w": torch.ones(2)}, storage_writer=Writer(checkpoint), checkpoint_id="step-1"
            )
        dcp.save({"w": torch.ones(2)}, storage_writer=Writer(checkpoint, 5))
    with opened() as checkpoint:
        with pytest.raises(dcp.CheckpointException, match="has a version 5 already"):
            dcp.save({"w": torch.ones(2)}, storage_writer=Writer(checkpoint, 1))
        dcp.load({"w": torch.ones(2)}, storage_reader=Reader(checkpoint))
        dcp.save({"w": torch.ones(2)}, storage_writer=Writer(checkpoint, 1))


def test_pytorch_can_be_imported_after_the_package():
    script = "import ctypes, sys; ctypes.CDLL(sys.argv[1]); import torch"
    subprocess.run([sys.executable, "-c", script, _core.__file__], check=True)


def test_the_arena_is_pinned_once_and_never_while_it_may_move():
    runtime, pin = mock.Mock(**{"cudaHostRegister.return_value": 0}), Pin()
    pin.expect(1000)  # A save that was refused.
    for address, size in ((4096, 10), (4096, 8), (8192, 20)):
        pin.expect(size)
        pin.cover(runtime, address, size)
    pin.release()
    assert runtime.mock_calls == [
        mock.call.cudaHostRegister(4096, 10, 0),
        mock.call.cudaHostUnregister(4096),
        mock.call.cudaHostRegister(8192, 20, 0),
        mock.call.cudaHostUnregister(8192),
    ]
