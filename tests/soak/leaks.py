"""What the cluster holds when no job runs, which must not grow."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from cluster import NODES, SANDBOX, USERS, bbctl, eventually, expect, processes, run

# What an allocator may keep of the largest load that it has seen.
SLACK_KIB = 1024
# The coordinator answers for a job for a week after it.
HISTORY_KIB_PER_JOB = 8


@dataclass(frozen=True)
class Footprint:
    pid: int
    descriptors: int
    threads: int
    kib: int


def footprints() -> dict[str, Footprint]:
    """Of each bbd, by its host. The least of several looks leaves out passing connections."""
    return {
        one.host: Footprint(
            one.pid,
            min(len(one.descriptors()) for _ in range(200)),
            one.figure("Threads"),
            one.figure("RssAnon") + one.figure("RssShmem") + one.figure("VmSwap"),
        )
        for one in processes()
        if one.name == "bbd"
    }


def population() -> Counter[str]:
    return Counter(f"{one.name} on {one.host}" for one in processes())


class LeakChecker:
    """Finds what jobs leave behind, and daemons that grow. Make it before the first job."""

    def __init__(self) -> None:
        self.population = population()
        self.daemons = {host: footprint.pid for host, footprint in footprints().items()}
        self.warm: tuple[int, dict[str, Footprint]] | None = None

    def leftovers(self) -> str:
        found = [f"the process {name}" for name in population() - self.population]
        found += [f"the buffer of job {one['job']}" for one in bbctl("status")["buffers"]]
        for node in NODES:
            process = Path(f"/proc/{self.daemons[node]}")
            found += [
                line for line in (process / "mounts").read_text().splitlines() if "fuse." in line
            ]
            state = SANDBOX / "state" / node
            places = [SANDBOX / "devices" / node, state / "cistern/ledger", state / "persistent"]
            places += [process / "root/run/cistern", *state.glob("datasets/*")]
            found += [
                str(path) for top in places for path in top.glob("*") if path.name != "bbd.sock"
            ]
        for line in run("bbctl", "metrics").splitlines():
            if "reserved_bytes" in line and line[0] != "#" and float(line.split()[-1]) != 0:
                found.append(line)
        return f"these are left: {', '.join(found)}" if found else ""

    def growth(self, jobs: int) -> str:
        if self.warm is None:
            return ""
        jobs_then, then = self.warm
        found = []
        for host, now in footprints().items():
            history = HISTORY_KIB_PER_JOB * (jobs - jobs_then) * (host == "ctl")
            if (
                now.descriptors > then[host].descriptors
                or now.threads > then[host].threads
                or now.kib > then[host].kib + SLACK_KIB + history
            ):
                found.append(f"bbd on {host} has grown from {then[host]} to {now}")
        return "; ".join(found)

    def check(self, jobs: int) -> str:
        """Call it once all jobs have ended. The first call sets the baseline for growth."""
        for user in USERS:
            for dataset in bbctl("dataset", "list", user=user)["datasets"]:
                run("bbctl", "dataset", "evict", dataset["name"], user=user)
        eventually(self.leftovers)
        now = footprints()
        pids = {host: footprint.pid for host, footprint in now.items()}
        expect(pids == self.daemons, f"a bbd has died: they were {self.daemons}, and are {pids}")
        eventually(lambda: self.growth(jobs))
        self.warm = self.warm or (jobs, now)
        return ", ".join(f"{host} {one.descriptors}/{one.kib}" for host, one in sorted(now.items()))
