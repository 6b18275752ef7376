"""With one seed, the command trains as `lerobot-train` does."""

import itertools
import sys
from unittest import mock

import pytest
from lerobot.datasets import factory
from lerobot.scripts import lerobot_train

from fastframes import Dataset
from fastframes._cli import main
from tests.support import python

POLICIES = {
    "act": "dim_model=32 dim_feedforward=32 n_heads=2 n_encoder_layers=1 n_vae_encoder_layers=1 "
    "chunk_size=4 n_action_steps=4",
    "diffusion": "down_dims=[16,32] horizon=4 n_action_steps=2 drop_n_last_frames=1",
}
_runs = itertools.count()


@pytest.fixture
def arguments(robot, tmp_path):
    def of(policy, workers=0):
        shared = f"type={policy} device=cpu push_to_hub=false pretrained_backbone_weights=null"
        return [
            *(f"--policy.{each}" for each in f"{shared} {POLICIES[policy]}".split()),
            *("--dataset.repo_id=test/a", f"--dataset.root={robot}", f"--num_workers={workers}"),
            *("--steps=3", "--batch_size=4", "--save_checkpoint=false", "--wandb.enable=false"),
            *("--dataset.image_transforms.enable=true", f"--output_dir={tmp_path}/{next(_runs)}"),
        ]

    return of


@pytest.fixture
def losses(monkeypatch):
    seen, update = [], lerobot_train.update_policy

    def noting(*args, **kwargs):
        result = update(*args, **kwargs)
        seen.append(result[0].loss.val)
        return result

    monkeypatch.setattr(lerobot_train, "update_policy", noting)
    monkeypatch.setattr(factory, "LeRobotDataset", factory.LeRobotDataset)
    monkeypatch.setattr(lerobot_train, "save_checkpoint", lerobot_train.save_checkpoint)
    monkeypatch.setattr(sys, "argv", ["lerobot-train"])
    return seen


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("policy", POLICIES)
def test_the_losses_are_the_same(arguments, losses, tmp_path, policy, workers):
    sys.argv[1:] = arguments(policy, workers)
    lerobot_train.main()
    assert main(["lerobot-train", *arguments(policy, workers), "--cache-dir", f"{tmp_path}/c"]) == 0
    assert losses[:3] == losses[3:]
    assert len(set(losses)) == 3
    assert len(list(tmp_path.glob("c/**/*.ffrb"))) == 2


def test_under_accelerate_with_smaller_frames(arguments, tmp_path):
    launch = "-m", "accelerate.commands.launch", "--num_processes=1", "-m", "fastframes"
    ours = "--resize", "32x48", f"--cache-dir={tmp_path}/c", "--cache-bytes", "1e9"
    python(*launch, "lerobot-train", *ours, *arguments("act"), "--save_checkpoint=true")
    config = "".join(next(tmp_path.rglob("config.json")).read_text().split())
    assert '"shape":[3,32,48]' in config


def test_a_resumed_run_keeps_its_resize(arguments, losses, tmp_path, capsys):
    ours = "lerobot-train", f"--cache_dir={tmp_path}/c"
    saving = "--save_checkpoint=true", "--save_freq=2", "--resize=32x48"
    assert main([*ours, *arguments("act"), *saving]) == 0
    resume = "--resume=true", f"--config_path={min(tmp_path.rglob('train_config.json'))}"
    assert main([*ours, *resume, "--resize=16x16"]) == 1
    assert "the run began with (32, 48)" in capsys.readouterr().err
    assert main([*ours, *resume]) == 0
    assert len(losses) == 4
    assert {Dataset.open(path)[0].obs.shape for path in tmp_path.rglob("*.ffrb")} == {(32, 48, 3)}


def test_a_checkpoint_from_the_hub_is_fetched_once(arguments, losses, tmp_path, monkeypatch):
    ours = "lerobot-train", f"--cache_dir={tmp_path}/c"
    assert main([*ours, *arguments("act"), "--save_checkpoint=true", "--save_freq=2"]) == 0
    config = min(tmp_path.rglob("train_config.json"))
    fetch = mock.Mock(return_value=config.parent.parent)
    monkeypatch.setattr("lerobot.configs.train.hf_hub_download", lambda **_: str(config))
    monkeypatch.setattr("lerobot.common.train_utils.resolve_resume_checkpoint", fetch)
    assert main([*ours, "--resume=true", "--config_path=a/b", f"--output_dir={tmp_path}/on"]) == 0
    assert (fetch.call_count, len(losses)) == (1, 4)


def test_streaming_is_refused(arguments, losses, capsys):
    assert main(["lerobot-train", *arguments("act"), "--dataset.streaming=true"]) == 1
    assert "--dataset.streaming reads from the network" in capsys.readouterr().err
