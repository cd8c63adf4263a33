"""The Compose file, the simulator that feeds it, and the workflows."""

import itertools
import re
from collections import defaultdict
from pathlib import Path

from gpuledger.clock import HOUR_MS, MINUTE_MS
from gpuledger.schemas import NodeSample, PodState
from gpuledger.simulator.live import WEEK_MS, live_records, week_scenario
from rig.deploy_tools import compose_config, run_tool

WEEK = 2900


def test_a_profile_swaps_the_simulator_for_the_agent():
    plain, real = compose_config()["services"].keys(), compose_config("--profile", "agent")["services"].keys()
    assert (plain - real, real - plain) == ({"simulator"}, {"agent", "watcher"})


def test_ports_are_on_loopback_images_are_pinned_and_mounted_files_exist():
    for name, service in compose_config()["services"].items():
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", ())), name
        assert "build" in service or re.search(r":v?\d+\.\d+", service["image"]), name
        assert all(Path(each["source"]).exists() for each in service.get("volumes", ()) if each["type"] == "bind")


def test_the_workflows_pass_actionlint():
    run_tool("actionlint")


def test_the_simulation_runs_unbroken_into_the_next_week():
    now_ms = (WEEK + 1) * WEEK_MS - 7 * MINUTE_MS
    until_ms = now_ms + HOUR_MS // 4
    timed = list(itertools.takewhile(lambda each: each[0] <= until_ms, live_records(now_ms, seed=1)))
    assert [due_ms for due_ms, _ in timed] == sorted(due_ms for due_ms, _ in timed)
    assert timed[0][0] <= now_ms - WEEK_MS

    live = defaultdict(list)
    for _, record in timed:
        if isinstance(record, NodeSample) and record.start_ms >= now_ms:
            assert record.origin == "simulated"
            live[record.node].append(record.start_ms)
    assert live
    assert all(starts_ms == list(range(now_ms, until_ms, 10_000)) for starts_ms in live.values())

    latest = {record.uid: record for _, record in timed if isinstance(record, PodState)}
    assert all(latest[pod.uid].deleted for pod in week_scenario(WEEK, seed=1).pods)
    assert not all(pod.deleted for pod in latest.values())


def test_a_restart_tells_the_same_story():
    def pods(now_ms):
        timed = itertools.takewhile(lambda each: each[0] < (WEEK - 0.8) * WEEK_MS, live_records(now_ms, seed=1))
        return [record for _, record in timed if isinstance(record, PodState)]

    assert pods(WEEK * WEEK_MS + HOUR_MS) == pods(WEEK * WEEK_MS + 50 * HOUR_MS) != []
