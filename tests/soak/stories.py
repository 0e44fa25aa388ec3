"""What the users do. A story is a job or a few, and the checks of what they leave."""

import contextlib
import re
import shutil
import threading
from collections.abc import Callable
from pathlib import Path

from checks import adopt_unreleased, check_outputs, check_versions, expect_same, overtaken
from cluster import SANDBOX, USERS, SoakError, eventually, expect, run
from contents import INPUTS, contents
from job import PROGRAMS, Job, Story

INPUT_DIRECTORY = SANDBOX / "pfs/inputs"
STEPS = 12
TASK_SECONDS = 4.5
SAVES = 6
SAVE_INTERVAL_SECONDS = 0.6

# A worker does not show which persistent buffer it serves, so a user has one at a time.
HAS_PERSISTENT = {user: threading.Lock() for user in USERS}


def tasks(tag: str, options: str) -> str:
    return f"srun /usr/bin/python3 -BS {PROGRAMS}/task.py {tag} {STEPS} {options}"


def shape(story: Story) -> tuple[int, str]:
    """A number of nodes, and a protection that they can give."""
    nodes = story.dice.choice((1, 2, 3, 3, 4, 4))
    return nodes, story.dice.choice(("none", "mirror", "parity")[:nodes])


def check_drained(job: Job, top: Path, *, whole: bool = False) -> None:
    if not job.hurried:
        job.story.tally += check_outputs(top, job.tag, job.promises(), whole=whole)
        return
    # It has given up its data, and its drain was stopped wherever it was.
    for temp_file in list(top.rglob(".cistern-*")):
        temp_file.unlink()
    for name in ("shared", "[0-9]/latest"):  # Any version of these may have been the last.
        for path in top.glob(name):
            path.unlink()
    job.story.tally += check_outputs(top, job.tag, [], whole=whole)


def staging(story: Story) -> None:
    nodes, protection = shape(story)
    mode = story.dice.choice(("wait", "lazy"))
    directives = [
        f"buffer capacity_per_node=256MiB protection={protection}",
        f"stage_in source={INPUT_DIRECTORY} destination=$BB_JOB/in mode={mode}",
        "stage_out source=$BB_JOB/out destination=out missing=skip",
    ]
    commands = tasks("job", "--read $BB_JOB/in --write $BB_JOB/out --share")
    job = Job(story, "job", nodes, directives, commands, seconds=TASK_SECONDS)
    check_drained(job, story.home / "out")


def files(story: Story) -> None:
    """Nothing is staged: the job copies its results out by itself."""
    nodes, protection = shape(story)
    directives = [f"buffer capacity_per_node=256MiB protection={protection}"]
    commands = f"""{tasks("job", "--write $BB_JOB/out --share")} &&
until rm -rf out && cp -r $BB_JOB/out out; do sleep 0.3; done && : >job.copied"""
    job = Job(story, "job", nodes, directives, commands, seconds=TASK_SECONDS)
    if job.has("copied"):
        story.tally += check_outputs(story.home / "out", job.tag, job.promises())


def closed(story: Story) -> None:
    nodes, protection = shape(story)
    out = story.home / "out"
    directives = [
        f"buffer capacity_per_node=256MiB protection={protection}",
        "stage_out source=$BB_JOB destination=out when=closed missing=skip",
    ]
    commands = tasks("job", "--write $BB_JOB")
    late: set[Path] = set()
    job = Job(
        story,
        "job",
        nodes,
        directives,
        commands,
        seconds=TASK_SECONDS,
        watch=lambda: late.update(overtaken(out)),
    )
    if job.kills:
        output = (story.home / "job.out").read_text() if job.has("out") else ""
        unreleased = adopt_unreleased(out, job.promises(), output)
        story.tally["closed files left partial"] += len(unreleased)
        # With --hurry, what would have been partial is not drained at all.
        late = {path for path in late - unreleased if path.exists() or not job.hurried}
    expect(not late, f"{sorted(late)} drained after files that were closed later")
    check_drained(job, out, whole=True)


def cache(story: Story) -> None:
    nodes = story.dice.randint(1, 4)
    cached = story.home / "cached"
    shutil.copytree(INPUT_DIRECTORY, cached / "in")
    run("chown", "-R", f"{story.user}:", cached)
    directives = ["buffer capacity_per_node=128MiB type=cache pfs=cached"]
    commands = tasks("job", "--read $BB_JOB/in --write $BB_JOB/out --share")
    check_drained(
        Job(story, "job", nodes, directives, commands, seconds=TASK_SECONDS), cached / "out"
    )
    for name in INPUTS:
        expect_same(cached / "in" / name, (cached / "in" / name).read_bytes(), contents(name))


def dataset(story: Story) -> None:
    """All of a user's stories have the one dataset, so it is cold, warm, or being copied."""
    mode = story.dice.choice(("wait", "lazy"))
    directives = [f"dataset name=inputs source={INPUT_DIRECTORY} mode={mode}"]
    commands = tasks("job", "--read $BB_DATASET_inputs")
    Job(story, "job", story.dice.randint(1, 4), directives, commands, seconds=TASK_SECONDS)
    if story.dice.random() < 0.5:
        with contextlib.suppress(SoakError):  # Another job may have it, or none have brought it.
            run("bbctl", "dataset", "evict", "inputs", user=story.user)


def persistent(story: Story) -> None:
    """One job writes it, and a later one on other nodes stages all of it out."""
    protection = story.dice.choice(("none", "mirror", "parity"))
    create = ["create", "kept", "--capacity=1GiB", f"--protection={protection}"]
    with HAS_PERSISTENT[story.user]:
        run("bbctl", "persistent", *create, user=story.user)
        try:
            writer = Job(
                story,
                "writer",
                story.dice.randint(1, 4),
                ["persistentdw name=kept mode=rw"],
                tasks("writer", "--write $BB_PERSISTENT_kept/out --share"),
                seconds=TASK_SECONDS,
                hosted=True,
            )
            directives = [
                "persistentdw name=kept mode=ro",
                "stage_out source=$BB_PERSISTENT_kept destination=staged missing=skip",
            ]
            copy = "cp -r $BB_PERSISTENT_kept/ copied"
            Job(
                story,
                "reader",
                story.dice.randint(1, 2),
                directives,
                copy,
                seconds=0,
                disturb=False,
            )
            for top in ("staged/out", "copied/out"):
                story.tally += check_outputs(story.home / top, "writer", writer.promises())
        finally:
            eventually(lambda: complaint_of("persistent", "destroy", "kept", user=story.user))


def complaint_of(*arguments: str, user: str) -> str:
    try:
        run("bbctl", *arguments, user=user)
    except SoakError as error:
        return str(error)
    return ""


def checkpoints(story: Story) -> None:
    """A chain of jobs, each of which resumes from the last on another number of nodes."""
    latest = 0
    for tag in ("first", "second"):
        nodes, protection = shape(story)
        every = story.dice.choice((1, 2, 100))
        directives = [
            "buffer capacity_per_node=128MiB",
            f"checkpoint destination=saved protection={protection} drain_every={every}",
        ]
        versions = range(latest + 1, latest + SAVES + 1)
        verbs = ("save", "save", "defer")
        steps = " ".join(
            f"{story.dice.choice(verbs)}={version} protected pause={tag}-{version}"
            for version in versions
        )
        # The ranks write to the file themselves, since a cancelled srun drops their last lines.
        # Without cgroups Slurm can miss a process that is forked as it kills, so the loop looks.
        commands = f"""
for version in {" ".join(map(str, versions))}; do
  until [[ -e {tag}-$version.reached ]]; do kill -0 $$ || exit; sleep 0.2; done
  sleep {SAVE_INTERVAL_SECONDS}; : >{tag}-$version.go
done &
srun sh -c '{PROGRAMS}/actor open restore {steps} close >>{tag}.said 2>&1; [ $? -le 1 ]'"""
        job = Job(
            story, tag, nodes, directives, commands, seconds=SAVES * SAVE_INTERVAL_SECONDS + 2
        )
        promised = check_actor(job, latest, versions)
        latest, checked = check_versions(story.home / "saved/actor")
        story.tally += checked
        expect(latest >= promised, f"version {promised} was protected, and the latest is {latest}")
        temp_files = list(story.home.glob("saved/actor/.cistern-*"))
        expect(job.hurried or not temp_files, f"job {job.id} has left {temp_files}")


def check_actor(job: Job, latest: int, versions: range) -> int:
    """The newest version that must be on backing storage. The actor checks what it restores."""
    home = job.story.home
    said = (home / f"{job.tag}.said").read_text() if job.has("said") else ""
    expect("MPI_ABORT" not in said, f"job {job.id} has restored wrong bytes")
    expect(
        job.disturbed or " failed: " not in said, f"job {job.id} was left alone, and said {said}"
    )
    restored = [int(version) for version in re.findall(r"^restored (\d+)$", said, re.MULTILINE)]
    expect(job.disturbed or bool(restored), f"job {job.id} has restored nothing")
    for version in restored:
        expect(version == latest, f"job {job.id} restored {version}, and the latest was {latest}")
        job.story.tally["resumptions"] += version > 0
    if job.hurried:
        return latest
    reached = [version for version in versions if (home / f"{job.tag}-{version}.reached").exists()]
    saved = [version for version in reached if f"={version} failed" not in said]
    # A wait does not say for which version it failed, so each may have been for one of the newest.
    failed_waits = said.count("protected failed") // job.nodes
    return max([latest, *saved[: max(len(saved) - failed_waits, 0)]])


STORIES: dict[str, Callable[[Story], None]] = {
    story.__name__: story
    for story in (checkpoints, persistent, staging, closed, dataset, cache, files)
}
