"""One job of the soak: submits it, disturbs it, and sees that it ends as it should."""

import random
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import cluster
from checks import notes_of
from cluster import bbctl, eventually, expect, run

PROGRAMS = Path(__file__).parent
# bbd gives up on a worker that it has had to start more than four times in a minute.
MAX_KILLS = 3


@dataclass
class Story:
    """What the jobs of one story share."""

    user: str
    home: Path
    dice: random.Random
    tally: Counter[str] = field(default_factory=Counter)
    events: list[str] = field(default_factory=list)

    def log(self, event: str) -> None:
        self.events.append(f"{time.strftime('%T')} {event}")


class Job:
    """Runs at once, and is over and drained when the constructor returns.

    `seconds` is about how long its commands take. `watch` is called again and again meanwhile.
    With `hosted`, a kill may hit a worker of the user's persistent buffer.
    """

    def __init__(
        self,
        story: Story,
        tag: str,
        nodes: int,
        directives: list[str],
        commands: str,
        *,
        seconds: float,
        disturb: bool = True,
        hosted: bool = False,
        watch: Callable[[], None] = lambda: None,
    ) -> None:
        self.story, self.tag, self.nodes = story, tag, nodes
        self.hosted, self.watch = hosted, watch
        self.kills = self.host_kills = 0
        self.cancelled = self.hurried = self.killed_early = False
        script = story.home / f"{tag}.sh"
        lines = ["#!/bin/bash", *(f"#BB {line}" for line in directives), f": >{tag}.began"]
        script.write_text("\n".join([*lines, commands, f"s=$?; : >{tag}.ended; exit $s\n"]))
        options = ["--parsable", "--no-requeue", f"--nodes={nodes}", f"--output={tag}.out"]
        self.id = run("sbatch", *options, script, user=story.user, cwd=story.home).strip()
        story.log(f"{tag} is job {self.id}")
        story.tally["jobs"] += 1
        if disturb:
            self.disturb(seconds)
        eventually(self.still_queued)
        self.check_end()

    @property
    def disturbed(self) -> bool:
        return self.cancelled or self.kills + self.host_kills > 0

    def has(self, marker: str) -> bool:
        return (self.story.home / f"{self.tag}.{marker}").exists()

    def state(self) -> str:
        return run("squeue", "-h", "-t", "all", "-j", self.id, "-o", "%T").strip()

    def still_queued(self) -> str:
        self.watch()
        state = run("squeue", "-h", "-j", self.id, "-o", "%T %r").strip()
        if state.startswith("STAGE_OUT"):
            for buffer in self.buffers():
                expect(buffer["state"] != "held", f"job {self.id} is held: {buffer['failure']}")
        return state and f"job {self.id} is still {state}"

    def buffers(self) -> list[dict[str, object]]:
        """Its unfinished one, if it has one."""
        return [one for one in bbctl("status")["buffers"] if str(one["job"]) == self.id]

    def wait_for(self, reached: Callable[[], object]) -> None:
        """Or for the job's end, which is asked for less often."""

        def complaint() -> str:
            for _ in range(10):
                if reached():
                    return ""
                time.sleep(0.1)
            return self.still_queued()

        eventually(complaint, 0)

    def disturb(self, seconds: float) -> None:
        dice = self.story.dice
        blows = [self.kill] * dice.choice((0, 0, 1, 1, 2, MAX_KILLS))
        blows += [self.cancel] * (dice.random() < 0.3)
        # A moment is a phase of the job, and a time into it.
        lengths = (1.5, seconds, 0.7)
        moments = [
            (stage, dice.uniform(0, lengths[stage]))
            for stage in dice.choices(range(3), (1, 4, 2), k=len(blows))
        ]
        stages = (
            lambda: any(cluster.SANDBOX.glob(f"devices/*/cistern-{self.id}.*")),
            lambda: self.has("began"),
            lambda: self.has("ended") or self.cancelled,
        )
        dice.shuffle(blows)
        entered: dict[int, float] = {}
        for blow, (stage, delay) in zip(blows, sorted(moments), strict=True):
            if stage not in entered:
                self.wait_for(stages[stage])
                entered[stage] = time.monotonic()
            time.sleep(max(0, entered[stage] + delay - time.monotonic()))
            blow()

    def kill(self) -> None:
        story = self.story
        of_host = (
            self.hosted and story.tally["host kills"] < MAX_KILLS and story.dice.random() < 0.6
        )
        workers = cluster.workers_of("0." if of_host else f"{self.id}.", story.user)
        early = not self.has("began")
        if not workers or not cluster.kill(victim := story.dice.choice(workers)):
            return
        story.log(f"killed {'the host' if of_host else 'the job'}'s worker on {victim.host}")
        story.tally["host kills" if of_host else "kills"] += 1
        self.host_kills += of_host
        self.kills += not of_host
        self.killed_early |= early

    def cancel(self) -> None:
        story = self.story
        self.cancelled, self.hurried = True, story.dice.random() < 0.15
        command = ["scancel", "--quiet", *["--hurry"] * self.hurried, self.id]
        run(*command, user=story.user)
        story.log(" ".join(command))
        story.tally["cancellations"] += 1

    def check_end(self) -> None:
        home, name = self.story.home, f"job {self.id}"
        eventually(lambda: f"{name} has left the queue, and has a buffer" * len(self.buffers()))
        state = self.state()
        self.story.log(f"{name} ended {state}")
        self.story.tally[state.lower()] += 1
        wrong = notes_of(home, self.tag, "wrong")
        expect(not wrong, f"{name} read wrong bytes: {wrong[:3]}")
        errors = notes_of(home, self.tag, "error")
        expect(self.disturbed or not errors, f"{name} was left alone, and had {errors[:3]}")
        restarts = cluster.worker_restarts(f"{self.id}.")
        expect(restarts <= self.kills, f"{name} lost {restarts} workers to {self.kills} kills")
        excused = self.cancelled or (self.killed_early and not self.has("began"))
        expect(state == "COMPLETED" or excused, f"{name} ended {state}")
        if self.has("began") and not self.hurried:
            run("bbctl", "wait", self.id, user=self.story.user)

    def promises(self) -> list[list[str]]:
        return [line.split() for line in notes_of(self.story.home, self.tag, "done")]
