"""Signals, hangs, failures, and two runs in one folder."""

import contextlib
import os
import pty
import signal
import subprocess
import sys
import time

import gymnasium
import psutil
import pytest

from fastframes._cli import main
from fastframes.harness._runs import checkpoints
from fastframes.harness._runs.checkpoints import Checkpoint, list_checkpoints, make_last
from tests.support import ROOT

from .toys import Cue, small


class Hanging(Cue):
    def step(self, action):
        print("hanging", file=sys.stderr, flush=True)
        time.sleep(600)


class Unplugged(Cue):
    def step(self, action):
        raise ValueError("no cable")


gymnasium.register("Hanging-v0", Hanging)
gymnasium.register("Unplugged-v0", Unplugged)


@contextlib.contextmanager
def training(arguments, out):
    with subprocess.Popen(
        [sys.executable, "-m", "fastframes", "train", *arguments.split(), "--out", out],
        stderr=subprocess.PIPE,
        text=True,
        cwd=ROOT,
        start_new_session=True,
        # A test run in the background inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def wait_for(process, text):
    return next(line for line in process.stderr if text in line)


def test_sigterm_to_all_processes_leaves_a_checkpoint(tmp_path):
    with training("a3c CartPole-v1 --workers 1 --steps 1e9 --log-level info", tmp_path) as process:
        wait_for(process, '"event": "iteration"')
        os.killpg(process.pid, signal.SIGTERM)
        process.send_signal(signal.SIGTERM)  # As from a wrapper that passes it on.
        rest = process.communicate(timeout=120)[1]
    assert process.returncode == 130 and "Traceback" not in rest
    assert Checkpoint.find(tmp_path, "last").steps >= 2000


def test_a_hung_run_says_what_it_waits_for_and_leaves_no_process_or_lock(tmp_path):
    flags = "--workers 1 --no-normalize-observations --steps 1e9"
    with training(f"a3c {__name__}:Hanging-v0 {flags}", tmp_path) as process:
        wait_for(process, "hanging")
        process.send_signal(signal.SIGINT)
        assert "iteration 1, now at 0 of 2,000 steps" in wait_for(process, "Waiting for the env")
        with pytest.raises(FileExistsError, match="another run is training in"):
            small(Cue, out=tmp_path).train({"steps": 1})
        assert '"a3c"' in (tmp_path / "metadata.json").read_text()

        children = psutil.Process(process.pid).children(recursive=True)
        process.kill()
        process.communicate(timeout=60)  # Each of them holds the pipe until it ends.
        assert children
    assert small(Cue, out=tmp_path).train({"steps": 1}).stopped_by == "steps"


def test_a_second_ctrl_c_stops_a_hung_environment(tmp_path):
    class Interrupting(Cue):
        def step(self, action):
            for _ in range(2):
                signal.raise_signal(signal.SIGINT)
            raise AssertionError("it went on")

    with pytest.raises(KeyboardInterrupt):
        small(Interrupting, out=tmp_path, normalize_observations=False).train({"steps": 1})
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL


def test_a_handler_of_the_users_own_stays(tmp_path):
    got = []
    previous = signal.signal(signal.SIGTERM, lambda *_: got.append(1))
    try:
        callbacks = [lambda *_: signal.raise_signal(signal.SIGTERM)]
        small(Cue, out=tmp_path).train({"iterations": 2}, callbacks=callbacks)
    finally:
        signal.signal(signal.SIGTERM, previous)
    assert got == [1, 1]


@pytest.mark.parametrize(
    "command",
    [
        "train ppo ENV --steps 1",
        "train a3c ENV --steps 1 --workers 1 --no-normalize-observations",
        "eval --agent random --env ENV",
    ],
)
def test_an_environments_error_comes_with_its_traceback(command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(command.replace("ENV", f"{__name__}:Unplugged-v0").split()) == 1
    text = capsys.readouterr().err
    assert f'File "{__file__}"' in text and 'raise ValueError("no cable")' in text
    logged = ["in step" in log.read_text() for log in tmp_path.rglob("log.jsonl")]
    assert logged == ([True] if command.startswith("train") else [])


def test_a_terminal_gets_a_bar(tmp_path, monkeypatch):
    reader, writer = pty.openpty()
    with open(writer, "w") as terminal, open(reader, "rb", buffering=0) as screen:
        monkeypatch.setattr(sys, "stderr", terminal)
        monkeypatch.setattr("tqdm.std._screen_shape_wrapper", lambda: lambda _: (100, 24))
        small(Cue, out=tmp_path, progress_bar=True).train({"steps": 64})
        monkeypatch.undo()
        assert b"step/s" in screen.read(4096)


def test_a_checkpoint_is_on_disk_under_its_name_before_another_is_deleted(tmp_path, monkeypatch):
    run, trial, events = tmp_path / "run", tmp_path / "trial", []

    def sync(folder):
        if folder.name == "checkpoints":
            events.append([int(path.name[5:]) for path in list_checkpoints(folder.parent)])

    monkeypatch.setattr(checkpoints, "sync_folder", sync)
    # No episode ends, so the later of two is the better.
    options = {"checkpoint_every": 1, "keep_checkpoints": 1}
    early = small("Pendulum-v1", out=trial, **options).train({"steps": 64}).last_checkpoint
    small("Pendulum-v1", out=run, **options).train({"steps": 128})
    make_last(early, run)
    assert events == [[64], [64], [64, 128], [64, 128]]
    assert os.listdir(run / "checkpoints") == [early.name]
