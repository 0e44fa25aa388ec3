"""NumPy arrays, in one process."""

import errno
import gc
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import cistern
from cistern import Block, CheckpointError, Level

DTYPES = (
    "bool int8 int16 int32 int64 uint8 uint16 "
    "uint32 uint64 float16 float32 float64 complex64 complex128"
)


def one_of_each():
    ramp = np.arange(12).reshape(3, 4)
    return {
        name: (ramp * (1.5 - 2j if "complex" in name else 1.5)).astype(name)
        for name in DTYPES.split()
    }


def test_a_first_run_restores_nothing(opened):
    array = np.ones(3)
    with opened() as checkpoint:
        assert checkpoint.restore({"a": array}) is None
        assert checkpoint.load() is None
    assert array.tolist() == [1, 1, 1]


def test_every_dtype_comes_back_and_h5py_reads_it(opened, destination):
    with opened() as checkpoint:
        checkpoint.save(7, one_of_each())
        checkpoint.wait()
    with opened() as checkpoint:
        version, loaded = checkpoint.load()
    assert version == 7
    for name, array in one_of_each().items():
        np.testing.assert_array_equal(loaded[name], array, strict=True)

    script = "import h5py, sys; print({k: (str(v.dtype), v[()].tolist()) for k, v in h5py.File(sys.argv[1]).items()})"  # noqa: E501
    flat = destination / "flat.h5"
    subprocess.run(["bbctl", "export", destination / "state/latest", flat], check=True)
    for file in (destination / "state/latest/checkpoint.h5", flat):
        seen = subprocess.check_output(["/usr/bin/python3", "-I", "-c", script, file], text=True)
        assert seen.strip() == str({k: (k, v.tolist()) for k, v in sorted(one_of_each().items())})


def test_views_scalars_and_bytes_come_back_as_they_were_at_the_save(opened):
    grid = np.arange(30.0).reshape(5, 6)
    with opened() as checkpoint:
        checkpoint.save(
            1,
            {
                "inner": grid[1:-1, 1:-1],
                "t": grid.T,
                "step": np.array(9),
                "rng": b"abc",
                "none": np.ones(0),
            },
        )
        expected = grid.copy()
        grid[:] = -1
        turned, step, rng = np.zeros((6, 5), order="F"), np.array(0), bytearray(3)
        wanted = {
            "inner": grid[1:-1, 1:-1],
            "t": turned,
            "step": step,
            "rng": rng,
            "none": np.ones(0),
        }
        assert checkpoint.restore(wanted) == 1
    np.testing.assert_array_equal(grid, np.pad(expected[1:-1, 1:-1], 1, constant_values=-1))
    np.testing.assert_array_equal(turned, expected.T)
    assert (step, rng) == (9, b"abc")


def test_a_deferred_save_keeps_its_arrays_alive(opened):
    with opened() as checkpoint:
        for version in range(3):
            checkpoint.save(version, {"a": np.full(2_000_000, version)}, deferred=True)
            gc.collect()
        checkpoint.wait(Level.CAPTURED)
        assert (checkpoint.load()[1]["a"] == 2).all()


def test_old_versions_are_retired_and_a_kept_one_can_be_chosen(opened, destination):
    with opened(keep=2) as checkpoint:
        for version in (1, 2, 3):
            checkpoint.save(version, {"a": np.full(version, version)})
            checkpoint.wait(Level.DRAINED)
        assert checkpoint.load(2)[1]["a"].tolist() == [2, 2]
        with pytest.raises(CheckpointError, match="has no version 1"):
            checkpoint.load(1)
    assert sorted(path.name for path in destination.glob("state/[0-9]*")) == ["2", "3"]


@pytest.mark.parametrize("older", [{"a": np.ones(5)}, {"a": np.ones(9000), "b": np.ones(1)}])
def test_a_damaged_version_is_skipped_for_the_one_before(opened, damaged_copy, older):
    with opened() as checkpoint:
        checkpoint.save(1, older)
        checkpoint.wait()
        checkpoint.save(2, {"a": np.zeros(9000)})
        checkpoint.wait()
    with damaged_copy("2/rank00000.h5") as checkpoint:
        version, loaded = checkpoint.load()
    assert version == 1
    np.testing.assert_equal(loaded, older)


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (np.array([None]), "dtype, object, is not supported"),
        (np.array(["text"]), "dtype, <U4, is not supported"),
        (np.zeros(2, "datetime64[s]"), r"dtype, datetime64\[s\], is not supported"),
        (np.zeros(2, ">f8"), "dtype, >f8, is not supported"),
        (np.zeros(2, "i4,f4"), "is not supported"),
        (np.zeros((1,) * 17), "more than 16 dimensions"),
        (np.ma.zeros(2), "it is a MaskedArray"),
        ([1, 2], "it is a list"),
        (Block(np.zeros(4), shape=[5], offset=[2]), "do not lie within"),
        (Block(np.zeros(4), shape=[8]), "both shape= and offset="),
        (Block(np.zeros(4), shape=[8, 1], offset=[0]), "do not suit"),
        (Block(np.zeros(4), shape=[2**70], offset=[0]), "too large"),
    ],
)
def test_what_cannot_be_saved_is_named_and_the_last_save_stands(opened, value, reason):
    with opened() as checkpoint:
        checkpoint.save(1, {"good": np.ones(2)})
        with pytest.raises(CheckpointError, match=f"'bad'.*{reason}"):
            checkpoint.save(2, {"good": np.zeros(2), "bad": value})
        assert checkpoint.load()[0] == 1


@pytest.mark.parametrize(
    ("array", "reason"),
    [
        (np.zeros((3, 2)), r"saved as float64\[2, 3\].*float64\[3, 2\]"),
        (np.zeros((2, 3), "int64"), r"saved as float64\[2, 3\].*int64\[2, 3\]"),
        (np.broadcast_to(0.0, (2, 3)), "read-only"),
    ],
)
def test_a_restore_that_does_not_fit_changes_nothing(opened, array, reason):
    other = np.zeros(1)
    with opened() as checkpoint:
        checkpoint.save(1, {"a": np.ones(1), "b": np.ones((2, 3))})
        with pytest.raises(CheckpointError, match=reason):
            checkpoint.restore({"a": other, "b": array})
    assert other == 0


def test_mistakes_at_the_open_say_what_to_do(opened, destination):
    with pytest.raises(CheckpointError, match="no destination; pass destination="):
        cistern.Checkpoint("state")
    with pytest.raises(CheckpointError, match="keep"):
        opened(kepe=3)
    with pytest.raises(TypeError, match="group= is a str"):
        opened(group="all")
    destination.parent.mkdir(exist_ok=True)
    destination.write_text("a file")
    with pytest.raises(CheckpointError, match="Not a directory"):
        opened()


@pytest.mark.parametrize(
    ("kind", "name"), [(str, 'it\'s a "dir" keep=1 #é'), (Path, "lr%j $HOME 100%%")]
)
def test_a_destination_is_taken_as_text(destination, kind, name):
    with cistern.Checkpoint("state", destination=kind(destination / name)) as checkpoint:
        checkpoint.reserve(4_000_000)
        checkpoint.save(1, {"a": np.float64(3)})
        checkpoint.wait()
    assert (destination / name / "state/1/manifest.json").exists()


def test_bytes_cannot_be_resized_under_a_deferred_save(opened):
    data = bytearray(1000)
    with opened() as checkpoint:
        checkpoint.save(1, {"a": data}, deferred=True)
        with pytest.raises(BufferError):
            data.clear()
        checkpoint.wait(Level.CAPTURED)
        data.clear()


def test_a_good_exit_status_does_not_hide_a_failed_save(destination):
    script = """
with c:
    c.save(1, {'a': numpy.ones(1_000_000)})
    c.wait()
    os.rename(sys.argv[1], sys.argv[1] + '-moved')
    open(sys.argv[1], 'w').close()
    c.save(2, {'a': numpy.ones(1_000_000)})
    sys.exit(0)"""
    unbuffered = {k: v for k, v in os.environ.items() if not k.startswith(("BB_", "DW_"))}
    program = run(destination, script, env=unbuffered, stderr=subprocess.PIPE, text=True)
    assert "version 2 of 'state' was not written" in program.communicate()[1]
    assert program.returncode == 1


def test_a_run_is_not_buried_unawares(opened):
    with opened() as checkpoint:
        checkpoint.save(5, {"a": np.ones(1)})
    with opened() as checkpoint, pytest.raises(CheckpointError) as raised:
        checkpoint.save(1, {"a": np.ones(1)})
    assert raised.value.errno == errno.EEXIST
    with opened(fresh=True) as checkpoint:
        checkpoint.save(1, {"a": np.ones(1)})


def test_a_closed_checkpoint_refuses_calls_and_none_can_be_pickled(opened):
    checkpoint = opened()
    with pytest.raises(TypeError, match="another process"):
        pickle.dumps(checkpoint)
    with pytest.raises(CheckpointError, match="a dict of arrays"):
        checkpoint.save(1, np.ones(2))
    checkpoint.close()
    checkpoint.close()
    with pytest.raises(CheckpointError, match="is closed"):
        checkpoint.save(1, {"a": np.ones(1)})


def test_a_signal_asks_for_a_stop(opened):
    with opened(interval="1h") as checkpoint:
        assert not checkpoint.should_stop()
        assert not checkpoint.should_save()
        os.kill(os.getpid(), signal.SIGUSR1)
        assert checkpoint.should_stop()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_can_neither_use_nor_disturb_the_checkpoint(opened):
    def child():
        with pytest.raises(CheckpointError, match="forked process"):
            checkpoint.save(9, {"a": np.ones(1)})
        checkpoint.close()
        checkpoint.__dict__.clear()
        gc.collect()

    with opened() as checkpoint:
        checkpoint.save(1, {"a": np.ones(1_000_000)}, deferred=True)
        process = multiprocessing.get_context("fork").Process(target=child)
        process.start()
        process.join()
        assert process.exitcode == 0
        checkpoint.save(2, {"a": np.ones(2)})
        assert checkpoint.load()[0] == 2


def run(destination, script, **arguments):
    start = (
        "import cistern, numpy, os, sys; c = cistern.Checkpoint('state', destination=sys.argv[1])\n"
    )
    return subprocess.Popen([sys.executable, "-c", start + script, destination], **arguments)


def test_a_program_that_never_closes_loses_nothing(opened, destination):
    assert run(destination, "c.save(4, {'a': numpy.ones(4_000_000)}, deferred=True)").wait() == 0
    with opened() as checkpoint:
        assert checkpoint.load()[1]["a"].sum() == 4_000_000


def test_a_child_that_outlives_a_killed_program_does_not_hold_its_destination(opened, destination):
    script = "c.save(4, {'a': b'x'}); c.wait(); os.kill(os.getpid(), 9) if os.fork() else input()"
    with run(destination, script, stdin=subprocess.PIPE) as killed:
        assert killed.wait() == -signal.SIGKILL
        with opened() as checkpoint:
            assert checkpoint.load() == (4, {"a": b"x"})
        killed.stdin.write(b"\n")
