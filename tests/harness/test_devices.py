"""Devices that no test machine has, stood in for. tests/device runs on real ones."""

import pytest
import torch

from fastframes._cli import main
from fastframes.harness import Simulation

from .toys import Cue, small


def test_playing_leaves_cudas_generators_as_they_were(tmp_path, monkeypatch):
    simulation, states = small(Cue, out=tmp_path), [["before"]]
    simulation.train({"steps": 1})
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "manual_seed_all", states.append)
    monkeypatch.setattr(torch.cuda, "get_rng_state_all", lambda: states[-1])
    monkeypatch.setattr(torch.cuda, "set_rng_state_all", states.append)
    simulation.run(2)
    assert any(isinstance(state, int) for state in states) and states[-1] == ["before"]


@pytest.mark.parametrize("agent", ["ppo", "a3c"])
def test_evaluation_goes_to_the_device_that_is_set(agent, tmp_path, capsys):
    small("CartPole-v1", agent, tmp_path).train({"steps": 1})
    with pytest.raises(ValueError, match="device 'cuda:99' cannot be used"):
        Simulation("CartPole-v1", agent, config={"device": "cuda:99"}).load_agent(tmp_path)
    assert main(["eval", str(tmp_path), "--device", "cuda:99"]) == 1
    assert "device 'cuda:99' cannot be used" in capsys.readouterr().err


def test_a_device_without_foreach_kernels_trains(tmp_path, monkeypatch):
    for name in ("_device_has_foreach_support", "_has_foreach_support"):
        monkeypatch.setattr(torch.nn.utils.clip_grad, name, lambda *_: False)
    (row,) = small(Cue, out=tmp_path).train({"steps": 1}).history
    assert row["grad_norm"] > 0
