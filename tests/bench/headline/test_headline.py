"""samples/ is real output of the benchmarks, kept for its form. Its figures are not current."""

import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
from chart import ORIGIN_X, PIXELS_PER_DOUBLING, draw
from figures import GROUPS, Bound, Figure, Headline, extract, figure_in

HERE = Path(__file__).parent
HEADLINES = [headline for group in GROUPS.values() for headline in group]
TIME = Headline("A time", Bound.AT_MOST, 2, "one", "save / copy", "on tmpfs")
SPEED = Headline("A speed <&>", Bound.AT_LEAST, 2, "one", r"\w+ / cp")


@pytest.mark.parametrize("headline", HEADLINES, ids=lambda headline: headline.title)
def test_every_headline_is_in_its_benchmarks_output(headline: Headline) -> None:
    assert figure_in(HERE / "samples", headline) is not None


def test_a_ratio_is_taken_from_under_its_own_heading() -> None:
    output = (
        "peer, on tmpfs\n  save / copy  9.00\n"
        "on tmpfs\n  deferred save / copy  8.00\n\n  save / copy  1.25   5.0 ms / 4.0 ms\n"
        "on disk\n  save / copy  7.00\n"
    )
    assert extract(TIME, output) == Figure(TIME, 1.25)


@pytest.mark.parametrize(
    "rest", ["  none", "  inf", "  -nan", "", ", cold  1.00", "  1.5e+03", "  <1.32"]
)
def test_what_is_not_a_ratio_is_not_taken_for_one(rest: str) -> None:
    assert extract(TIME, f"on tmpfs\n  save / copy{rest}\non disk\n  save / copy  1.00\n") is None


def test_the_worst_of_several_stands_for_them() -> None:
    assert extract(SPEED, "  in / cp  3.00\n  out / cp  1.50\n") == Figure(SPEED, 1.5)
    assert extract(TIME, "on tmpfs\n  save / copy  3.00\n  save / copy  1.50\n") == Figure(TIME, 3)


def test_s3_without_its_peer_has_no_ratio() -> None:
    (s3,) = (headline for headline in HEADLINES if headline.benchmark == "s3")
    assert extract(s3, "64x8M up       1.20\n") is None
    assert extract(s3, "64x8M up       1.20       1.80     1.50\n") == Figure(s3, 1.5)


def test_better_is_to_the_right_for_times_and_speeds_alike() -> None:
    figures = [Figure(TIME, 1), Figure(SPEED, 1), Figure(SPEED, 2), Figure(TIME, 0)]
    svg = ElementTree.fromstring(draw({"All": figures, "None": []}, "2 cores"))
    bars = [(bar.attrib["class"], bar.attrib["d"]) for bar in svg.findall("{*}path")]
    assert all(outline.startswith(f"M{ORIGIN_X} ") for _, outline in bars)
    lengths = [(style, int(outline.split("h")[1].split("l")[0])) for style, outline in bars]
    unit = PIXELS_PER_DOUBLING
    assert lengths == [("met", unit), ("missed", -unit), ("met", 2), ("met", 3 * unit)]
    words = [text.text for text in svg.findall("{*}text")]
    assert {"3 of 4 ratios meet their targets", "A speed <&>", "All"} <= set(words)
    assert "None" not in words


def run_all(top: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    """In a tree where startup.sh fails, and wire.sh prints its sample."""
    bench = top / "tests/bench"
    shutil.copytree(HERE, bench / "headline", dirs_exist_ok=True)
    shutil.copy(HERE.parent / "all.sh", bench)
    shutil.copy(HERE.parent / "lib.sh", bench)
    (top / "docs").mkdir(exist_ok=True)
    scripts = {
        "startup.sh": "echo no room >&2; exit 1",
        "wire.sh": 'echo "$@" >&2; cat tests/bench/headline/samples/wire.txt',
    }
    for name, commands in scripts.items():
        (bench / name).write_text(f"#!/bin/sh\n{commands}\n")
        (bench / name).chmod(0o755)
    return subprocess.run(
        [bench / "all.sh", *arguments], capture_output=True, text=True, check=False
    )


def test_all_goes_on_after_a_failure_and_reports_it(tmp_path: Path) -> None:
    ended = run_all(tmp_path, "--quick", "startup", "wire")
    assert ended.returncode == 1
    assert ended.stderr.startswith("no room\n")
    assert ended.stderr.endswith("These failed: startup\n")
    assert "not in startup.txt" in ended.stdout
    kept = tmp_path / "build/benchmarks"
    assert (kept / "wire.txt").read_text() == (HERE / "samples/wire.txt").read_text()
    assert (kept / "wire.log").read_text() == "1000 3\n"
    assert "of 3 ratios" in (tmp_path / "docs/headline.svg").read_text()


def test_all_keeps_the_old_chart_if_nothing_was_measured(tmp_path: Path) -> None:
    assert run_all(tmp_path, "startup").returncode == 1
    assert not (tmp_path / "docs/headline.svg").exists()


@pytest.mark.parametrize("mistake", ["wires", "--out", "--scr /nowhere", "--rclone /nowhere"])
def test_all_refuses_a_mistake_before_it_runs_anything(tmp_path: Path, mistake: str) -> None:
    assert run_all(tmp_path, "wire", *mistake.split()).returncode == 2
    assert not (tmp_path / "build").exists()
