"""A whole job on sandboxes of several sizes, and what each of its phases costs a node.

The job stages in, takes a protected checkpoint, reads one file on every node, loses a node,
restores, and drains. Every node has the same work at every size. A wrong byte fails the run, and so
does a node that serves the common file too often. bb-sandbox and `actor` must be on the PATH.
"""

import argparse
import filecmp
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

MIB = 1 << 20
COMMON_BYTES = 16 * MIB
MOST_SERVINGS = 4.5
JOB = """#!/bin/bash
#BB buffer capacity_per_node=256MiB protection={protection}
#BB stage_in source=inputs destination=$BB_JOB/in
#BB stage_out source=$BB_JOB/in destination=outputs
#BB checkpoint destination=saved drain_every=100
echo "$BB_JOB" >buffer
read -r <release
"""


@dataclass
class Reading:
    """What one host's daemons have cost so far. Packets and bytes include Slurm's and MPI's."""

    cpu_ms: float = 0
    peak_mib: float = 0
    packets: int = 0
    sent_bytes: int = 0
    requests: int = 0


def family_of(pid: int) -> Iterator[int]:
    yield pid
    for task in Path(f"/proc/{pid}/task").iterdir():
        for child in (task / "children").read_text().split():
            try:
                yield from family_of(int(child))
            except (FileNotFoundError, ProcessLookupError):
                continue


def cpu_ms_of(pid: int) -> float:
    """Its own, to the nanosecond, and that of its dead children, to the tick."""
    own = time.clock_gettime((~pid << 3) | 2)
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return 1e3 * (own + (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK"))


def table_of(path: str) -> dict[str, list[str]]:
    rows = (line.partition(":") for line in Path(path).read_text().splitlines())
    return {name.strip(): values.split() for name, _, values in rows}


def wait_until(what: str, condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 300
    while not condition():
        if time.monotonic() > deadline:
            sys.exit(f"never happened: {what}")
        time.sleep(0.2)


class Site:
    def __init__(self, lab: Path, nodes: int) -> None:
        self.lab, self.pfs, self.size, self.job = lab, lab / "pfs", nodes, ""
        self.nodes = [f"n{number}" for number in range(1, nodes + 1)]

    def sandbox(self, verb: str, *arguments: str) -> str:
        command = ["bb-sandbox", verb, str(self.lab), *arguments]
        return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE).stdout

    def run(self, *command: str) -> str:
        return self.sandbox("exec", "--", *command)

    def step(self, *command: str) -> "subprocess.Popen[str]":
        """One task on each node that is left."""
        srun = ["srun", f"--jobid={self.job}", "--overlap", f"--nodes={len(self.nodes)}"]
        srun += [f"--ntasks={len(self.nodes)}", f"--nodelist={','.join(self.nodes)}"]
        line = ["bb-sandbox", "exec", str(self.lab), "--", *srun, *command]
        return subprocess.Popen(line, text=True, stdout=subprocess.PIPE)

    def status(self) -> Any:
        return json.loads(self.run("bbctl", "status", self.job, "--json"))["buffers"][-1]

    def read_hosts(self) -> dict[str, Reading]:
        hosts: dict[str, Reading] = {}
        for pid in family_of(int((self.lab / "run/controller.pid").read_text())):
            try:
                status = table_of(f"/proc/{pid}/status")
            except (FileNotFoundError, ProcessLookupError):
                continue
            if status["Name"][0] not in ("bbd", "bb-worker"):
                continue
            links = table_of(f"/proc/{pid}/net/dev")
            host = "ctl"
            if "eth0" in links:  # Its address ends in its number.
                address = Path(f"/proc/{pid}/root/sys/class/net/eth0/address").read_text()
                host = f"n{int(address.rpartition(':')[2], 16)}"
            reading = hosts.setdefault(host, Reading())
            link = [int(value) for value in links.get("eth0") or links["br0"]]
            reading.packets, reading.sent_bytes = link[1] + link[9], link[8]
            reading.cpu_ms += cpu_ms_of(pid)
            reading.peak_mib += int(status["VmHWM"][0]) / 1024
        for node in self.status()["nodes"] if self.job else []:
            if node["name"] in hosts:
                hosts[node["name"]].requests = node["remote_requests"]
        return hosts


class Tally:
    def __init__(self, site: Site) -> None:
        self.site = site
        self.phases: dict[str, dict[str, float]] = {}
        self.begin()

    def begin(self) -> None:
        self.before, self.began = self.site.read_hosts(), time.monotonic()

    def end(self, phase: str) -> None:
        seconds = time.monotonic() - self.began
        time.sleep(2)  # For the work that follows it, and the workers' reports.
        now = self.site.read_hosts()

        def gains(field: str, hosts: list[str]) -> list[float]:
            return [getattr(now[one], field) - getattr(self.before[one], field) for one in hosts]

        nodes = self.site.nodes
        self.phases[phase] = {
            "requests": statistics.mean(gains("requests", nodes)),
            "packets": statistics.mean(gains("packets", nodes)),
            "CPU ms": statistics.mean(gains("cpu_ms", nodes)),
            "peak MiB": statistics.mean(now[node].peak_mib for node in nodes),
            "most ms": max(gains("cpu_ms", nodes)),
            "most MiB": max(now[node].peak_mib for node in nodes),
            "most sent": max(gains("sent_bytes", nodes)) / MIB,
            "coord. ms": gains("cpu_ms", ["ctl"])[0],
            "seconds": seconds,
        }
        self.before, self.began = now, time.monotonic()


def finish(step: "subprocess.Popen[str]", expected: str = "") -> None:
    said = step.communicate(timeout=300)[0].strip()
    if step.returncode != 0 or said != expected:
        sys.exit(f"{step.args!r} ended with {step.returncode}, and said {said!r}")


def prepare(site: Site, protection: str) -> None:
    (site.pfs / "inputs").mkdir()
    for number in range(4 * site.size):
        (site.pfs / f"inputs/{number}").write_bytes(os.urandom(MIB // 4))
    (site.pfs / "common").write_bytes(os.urandom(COMMON_BYTES))
    (site.pfs / "job.sh").write_text(JOB.format(protection=protection))
    shutil.copy(shutil.which("actor") or "actor", site.pfs)
    site.run("mkfifo", "release")


def run_job(site: Site) -> dict[str, dict[str, float]]:
    tally = Tally(site)
    options = ["--parsable", f"--nodes={site.size}", "--exclusive", "--no-kill"]
    site.job = site.run("sbatch", *options, "job.sh").strip()
    wait_until("the job starts", (site.pfs / "buffer").exists)
    tally.end("start-up")
    buffer = (site.pfs / "buffer").read_text().strip()

    actor = ["./actor", f"elements={site.size * MIB // 2}"]  # 4 MiB a node.
    saving = site.step(*actor, "pause=up", "open", "save=1", "protected", "pause=saved")
    wait_until("MPI starts", (site.pfs / "up.reached").exists)
    tally.begin()
    (site.pfs / "up.go").touch()
    wait_until("the save is protected", (site.pfs / "saved.reached").exists)
    tally.end("checkpoint")
    (site.pfs / "saved.go").touch()
    finish(saving)

    copy = f"cp common {buffer} && sync {buffer}/common"
    site.sandbox("exec", "--node", "n3", "--", "sh", "-c", copy)
    tally.begin()
    finish(site.step("cmp", "common", f"{buffer}/common"))
    tally.end("common read")
    servings = tally.phases["common read"]["most sent"] * MIB / COMMON_BYTES
    if servings > MOST_SERVINGS:
        sys.exit(f"one of {site.size} nodes served the common file {servings:.1f} times")

    site.sandbox("kill-node", site.nodes.pop(1), "--wipe")
    time.sleep(1.5)  # Or Slurm takes its last answer for a return.
    down = ["scontrol", "update", "nodename=n2", "state=down", "reason=lost"]
    site.sandbox("exec", "--root", "--", *down)
    wait_until("n2 has a failover target", lambda: site.status()["nodes"][1]["heir"])
    wait_until("all is protected again", lambda: site.status()["exposed_bytes"] == 0)
    tally.end("lost node")
    finish(site.step(*actor, "open", "restore"), "restored 1")

    tally.begin()
    (site.pfs / "release").write_text("\n")
    site.run("bbctl", "wait", site.job)
    tally.end("teardown")
    site.run("bbctl", "verify", "saved")
    names = os.listdir(site.pfs / "inputs")
    same = filecmp.cmpfiles(site.pfs / "inputs", site.pfs / "outputs", names, shallow=False)[0]
    if len(same) != len(names):
        sys.exit(f"only {len(same)} of {len(names)} files were drained whole")
    return tally.phases


def show(results: dict[int, dict[str, dict[str, float]]]) -> None:
    first, last = results[min(results)], results[max(results)]
    for phase, figures in first.items():
        print(f"{phase:<14}" + "".join(f"{title:>11}" for title in figures))
        for size, phases in results.items():
            print(f"{size:>8} nodes" + "".join(f"{one:11.1f}" for one in phases[phase].values()))
        ratios = (last[phase][title] / one if one else 1 for title, one in figures.items())
        print(f"{'growth':>14}" + "".join(f"{ratio:11.2f}" for ratio in ratios))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lab", type=Path, help="a directory for the sandbox, which is removed")
    parser.add_argument("sizes", type=int, nargs="+", choices=range(4, 251), metavar="NODES")
    parser.add_argument("--protection", default="mirror", choices=["mirror", "parity"])
    arguments = parser.parse_args()
    os.umask(0o022)
    results = {}
    for size in arguments.sizes:
        site = Site(arguments.lab, size)
        site.lab.mkdir()
        try:
            site.sandbox("up", "--nodes", str(size))
            prepare(site, arguments.protection)
            results[size] = run_job(site)
        finally:
            site.sandbox("down")
        shutil.rmtree(site.lab)
    show(results)


if __name__ == "__main__":
    main()
