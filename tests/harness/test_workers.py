"""A3C's real processes."""

import json
import multiprocessing
import os
import time

import pytest

from fastframes.harness._runs.checkpoints import Checkpoint

from .toys import Cue, Faulty, small


def records(run):
    return [json.loads(line) for line in (run / "log.jsonl").read_text().splitlines()]


class StuckInWorker1(Cue):
    """Worker 1 never finishes a step, and worker 0 waits only until that has begun."""

    def __init__(self, flag):
        super().__init__()
        self._flag = flag

    def step(self, action):
        name = multiprocessing.current_process().name
        if name == "worker-1":
            self._flag.touch()
        while name == "worker-1" or (name == "worker-0" and not self._flag.exists()):
            time.sleep(0.05)
        return super().step(action)


def test_a_worker_updates_the_shared_state_without_waiting_for_the_others(tmp_path, monkeypatch):
    monkeypatch.setattr("fastframes.harness._runtime.workers._EXIT_SECONDS", 0.5)
    flag, run = tmp_path / "stuck", tmp_path / "run"
    simulation = small(lambda: StuckInWorker1(flag), "a3c", run, processes=True, log_level="debug")
    checkpoint = Checkpoint.read(simulation.train({"iterations": 3}).last_checkpoint)
    simulation.close()
    assert multiprocessing.active_children() == []

    # The parent, which saved these, computes no gradient itself. They start at 1 and at 0.
    assert (checkpoint.tensors("optimizer/head.bias")["square_avg"] < 0.95).all()
    assert checkpoint.tensors("network")["head.bias"].all()
    assert {r["process"] for r in records(run) if r["event"] == "step"} >= {"worker-0"}


@pytest.mark.parametrize(
    ("fault", "error", "message"),
    [
        ("raise", ChildProcessError, "worker-0 failed: RuntimeError: the cable is loose"),
        ("SIGKILL", ChildProcessError, "worker-0 died of signal 9"),
        ("nan obs", FloatingPointError, "worker-0 failed: the loss is nan"),
    ],
)
def test_a_failed_worker_is_reported(fault, error, message, tmp_path):
    options = {"workers": 1, "normalize_observations": False, "log_level": "error"}
    simulation = small(lambda: Faulty(fault, 10), "a3c", tmp_path, processes=True, **options)
    with pytest.raises(error, match=message):
        simulation.train({"steps": 1e6})
    assert multiprocessing.active_children() == []
    assert {record["level"] for record in records(tmp_path)} == {"error"}


def test_debug_stays_in_one_process_and_logs_each_step(tmp_path):
    processes = set()

    def env():
        processes.add(os.getpid())
        return Cue()

    small(env, "a3c", tmp_path, normalize_observations=False).train({"steps": 64})
    assert processes == {os.getpid()}
    events = records(tmp_path)
    assert [r["worker"] for r in events if r["event"] == "worker started"] == [0, 1]
    assert sum(len(r["action"]) for r in events if r["event"] == "step") == 64
