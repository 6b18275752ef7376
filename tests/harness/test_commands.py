import json
import signal
import subprocess
import sys

import numpy as np
import pytest

from fastframes._cli import main

from .toys import Cue, small

TRAIN = ["train", "ppo", "CartPole-v1", "--no-progress-bar"]


@pytest.fixture(autouse=True)
def _scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def evaluated(capsys, *arguments):
    capsys.readouterr()
    assert main(["eval", *arguments, "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_train_resume_and_eval(tmp_path, capsys):
    (tmp_path / "c.toml").write_text("steps = 1e6\noptim_epochs = 9\ngamma = 0.9\n")
    flags = ["--config", "c.toml", "--steps", "1e3", "--optim_epochs=1", "--hidden", "8,8"]
    assert main([*TRAIN, *flags, "--seed", "5", "--out", "run"]) == 0
    assert "Stopped by steps after 1,024 steps" in capsys.readouterr().out
    assert main([*TRAIN, "--steps", "2_000", "--resume", "run"]) == 0
    metadata = json.loads((tmp_path / "run" / "metadata.json").read_text())
    assert {"optim_epochs": 1, "gamma": 0.9, "hidden": [8, 8]}.items() <= metadata[
        "options"
    ].items()

    result = evaluated(capsys, "run", "--episodes", "4", "--checkpoint", "last")
    assert (result["steps"], len(result["returns"])) == (2048, 4)
    assert result["return_mean"] == np.mean(result["returns"]) == result["length_mean"]
    assert result["return_std"] == np.std(result["returns"])

    def returns(*more):
        return evaluated(capsys, result["checkpoint"], "--episodes", *more)["returns"]

    assert returns("2") == result["returns"][:2]
    assert returns("4", "--seed", "1") != result["returns"]
    assert returns("4", "--explore") == returns("4", "--explore") != result["returns"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train ppo CartPol-v1 --steps 1", "did you mean 'CartPole-v1'?"),
        ("train rainbow CartPole-v1 --steps 1", "choose from ppo, a3c, dqn"),
        ("train ppo CartPole-v1 --stepz 1", "did you mean '--steps'?"),
        ("train ppo CartPole-v1 --steps many", "steps must be a number, not 'many'"),
        ("train ppo CartPole-v1 --steps 1 --optim-batchsize 1e4", "is larger than"),
        ("train ppo CartPole-v1 --steps 1 --info lives", "--info takes NAME=VALUE"),
        ("train ppo CartPole-v1 --steps 1 --config missing.toml", "missing.toml"),
        ("train ppo CartPole-v1 --steps 1 --resume .", "has no checkpoint"),
        ("train ppo CartPole-v1 --steps 1e4 --no-progress-bar --learning-rate 1e30", "lower learn"),
        ("train ppo CartPole-v1", "say when to stop"),
        ("eval nowhere", "there is no run or checkpoint at nowhere"),
        ("eval . --episodes 0", "episodes must be at least 1"),
    ],
)
def test_a_mistake_gives_one_line(arguments, message, capsys):
    assert main(arguments.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("fastframes: error: ") and message in line


def test_a_run_on_a_factory_needs_an_id_to_be_evaluated(capsys):
    small(Cue, out="run").train({"steps": 1})
    assert main(["eval", "run"]) == 1
    assert "name an id with --env" in capsys.readouterr().err


def test_help_lists_the_agents_own_options(capsys):
    with pytest.raises(SystemExit):
        main(["train", "dqn", "--help"])
    text = capsys.readouterr().out
    assert "--prioritized" in text and "--optim-epochs" not in text


def test_ctrl_c_ends_the_workers_and_leaves_a_checkpoint(tmp_path):
    arguments = "train a3c CartPole-v1 --steps 1e9 --out run --log-level info --no-progress-bar"
    command = [sys.executable, "-m", "fastframes", *arguments.split()]
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        # A test run in the background inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            next(line for line in process.stderr if '"event": "iteration"' in line)
            process.send_signal(signal.SIGINT)
            rest = process.communicate(timeout=120)[1]  # The workers hold the pipe until they end.
        finally:
            process.kill()
    assert process.returncode == 130
    assert rest.endswith("Interrupted. To go on, add --resume run\n") and "Traceback" not in rest
    assert list(tmp_path.glob("run/checkpoints/step-*/tensors.safetensors"))


def test_train_sends_a_search_table_to_tune(tmp_path, capsys):
    (tmp_path / "c.toml").write_text("steps = 100\n[search]\ngamma = [0.9, 0.99]\n")
    assert main(["train", "ppo", "CartPole-v1", "--config", str(tmp_path / "c.toml")]) == 1
    assert "is for `fastframes tune`" in capsys.readouterr().err
