"""Runs stories side by side, in laps, and checks for leaks after each lap. See tests/soak.sh."""

import argparse
import itertools
import random
import shutil
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from cluster import SANDBOX, USERS, SoakError, expect, unfit_nodes, worker_restarts
from contents import make_inputs
from job import Story
from leaks import LeakChecker
from stories import INPUT_DIRECTORY, STORIES

LANES = 3
LAP_SECONDS = 300


class Soak:
    def __init__(self, seed: int, kinds: list[str]) -> None:
        self.seed, self.kinds = seed, kinds
        self.numbers = itertools.count()
        self.lock = threading.Lock()
        self.tally: Counter[str] = Counter()

    def run_story(self) -> None:
        """The kinds take turns. The seed and a story's number decide all else but its timing."""
        number = next(self.numbers)
        kind = self.kinds[number % len(self.kinds)]
        dice = random.Random(f"{self.seed}/{number}")
        story = Story(dice.choice(USERS), SANDBOX / f"pfs/{number}-{kind}", dice)
        story.home.mkdir()
        shutil.chown(story.home, story.user, story.user)
        try:
            STORIES[kind](story)
            unfit = unfit_nodes()
            expect(not unfit, f"Slurm has taken nodes out: {unfit}")
            shutil.rmtree(story.home)
        except (SoakError, subprocess.TimeoutExpired) as error:
            print(f"FAILED: {story.home}: {error}", *story.events, sep="\n  ")
            story.tally["failures"] += 1
        with self.lock:
            self.tally += story.tally

    def run_lane(self, deadline: float) -> None:
        self.run_story()
        while time.monotonic() < deadline:
            self.run_story()

    def run(self, seconds: int) -> None:
        leak_checker, start = LeakChecker(), time.monotonic()
        laps = max(2, seconds // LAP_SECONDS)
        for lap in range(1, laps + 1):
            with ThreadPoolExecutor(LANES) as lanes:
                list(lanes.map(self.run_lane, [start + seconds * lap / laps] * LANES))
            footprints = leak_checker.check(self.tally["jobs"])
            print(f"{time.monotonic() - start:.0f} s, {self.tally['jobs']} jobs;", end=" ")
            print(f"descriptors/KiB of bbd: {footprints}")
        print(", ".join(f"{name} {count}" for name, count in sorted(self.tally.items())))
        deaths, kills = worker_restarts("0."), self.tally["host kills"]
        expect(deaths <= kills, f"persistent buffers lost {deaths} workers to {kills} kills")
        expect(not self.tally["failures"], f"{self.tally['failures']} stories failed")


def main() -> None:
    parser = argparse.ArgumentParser(prog="tests/soak.sh", description=__doc__)
    parser.add_argument("seconds", type=int)
    parser.add_argument("seed", type=int)
    parser.add_argument("stories", nargs="*", help=", ".join(STORIES))
    options = parser.parse_args()
    if unknown := set(options.stories) - set(STORIES):
        parser.error(f"no story {min(unknown)!r}; there are {', '.join(STORIES)}")
    print(f"A soak of {options.seconds} s, with seed {options.seed}")
    make_inputs(INPUT_DIRECTORY)
    try:
        Soak(options.seed, options.stories or list(STORIES)).run(options.seconds)
    except SoakError as error:
        sys.exit(f"FAILED: {error}")


if __name__ == "__main__":
    main()
