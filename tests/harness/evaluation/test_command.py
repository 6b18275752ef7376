import json
import shutil
import sys
from pathlib import Path

import pytest

from fastframes._cli import main

KEPT = Path(__file__).parents[1] / "checkpoint-v1"


def evaluated(capsys, arguments):
    assert main(["eval", *arguments.split(), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_a_baseline_with_workers_tables_and_a_video(capfd):
    common = (
        "--agent dynamic --epsilon 0.5 --env mobile-small-ma-v0 --episodes 3 --episode-length 9"
    )
    more = "--workers 2 --render gif --render-steps 1 --out tables"
    result = evaluated(capfd, f"{common} {more}")
    files = [Path(file) for file in result["files"]]
    assert result | {"files": []} == evaluated(capfd, common)
    assert (result["agent"], result["checkpoint"], result["length_mean"]) == ("dynamic", None, 9)
    assert [file.suffix for file in files] == [".csv", ".gif", *[".parquet"] * 3]
    assert sorted(Path("tables").iterdir()) == sorted(files)
    assert files[0].name.startswith("dynamic-mobile-small-ma-v0-seed0-")
    assert '""epsilon"": 0.5' in files[0].read_text()


def test_without_out_it_prints_and_writes_nothing(capsys, tmp_path):
    arguments = "eval --agent fixed --action 0 --env CartPole-v1 --episode-length 5"
    assert main(arguments.split()) == 0
    assert "return_mean  5.0\n" in capsys.readouterr().out and not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "name a RUN to evaluate, or a baseline with --agent NAME --env ID"),
        ("--agent greedy --env CartPole-v1", "did you mean 'greedy-"),
        ("--agent sac --env CartPole-v1", "choose from ppo, a3c, dqn, random"),
        ("--agent random", "with --env ID"),
        ("--agent ppo --env CartPole-v1", "train it first, or name a run"),
        (".", "has no checkpoint: name a folder that training wrote"),
        ("kept --env Acrobot-v1", "use the environment and the options that it was trained with"),
        ("kept --env mobile-small-ma-v0", "use the environment and the options"),
        ("kept --agent dqn", "was trained with ppo, not dqn"),
        ("kept --agent random", "takes no run"),
        ("kept --epsilon 0.5", "ppo takes no options"),
        ("kept --render mp4", "choose from gif, html, both, window"),
        ("kept --render gif --fps 0", "fps must be between"),
        ("kept --workers 0", "workers must be at least 1"),
        ("kept --episode-length 0", "episode_length must be at least 1"),
        ("kept --out kept/checkpoint.json", "choose another folder"),
        ("--agent brute-force --env mobile-medium-ma-v0", f"{8**15:,} joint actions"),
    ],
)
def test_a_mistake_gives_one_line(arguments, message, capsys):
    shutil.copytree(KEPT, "kept")
    assert main(["eval", *arguments.split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("fastframes: error: ") and message in line


def test_a_checkpoint_cannot_name_a_module_as_its_agent(capsys):
    file = Path(shutil.copytree(KEPT, "kept"), "checkpoint.json")
    file.write_text(file.read_text().replace('"ppo"', '"this:s"'))
    assert main(["eval", "kept"]) == 1
    assert "loading imports nothing" in capsys.readouterr().err and "this" not in sys.modules
