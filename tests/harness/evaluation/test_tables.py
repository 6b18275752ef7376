import csv
import json
import re
import sys
from importlib.metadata import version
from pathlib import Path

import pandas as pd
import pyarrow.parquet
import pytest

from fastframes.harness._evaluation import files, tables

from ..toys import Cue, small
from .toys import Counter, Relay, loaded


def read_csv(path):
    with open(path, newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def parquet_tables(result):
    frames = (pd.read_parquet(file) for file in result.files if file.suffix == ".parquet")
    return {frame.attrs["metric"]: frame for frame in frames}


def test_the_csv_has_each_episode_and_what_was_run():
    simulation = small(Cue, out="run", seed=7)
    trained = simulation.train({"steps": 64})
    result = simulation.run(3, write_results=True)
    (file,) = result.files
    assert re.fullmatch(r"run/ppo-Cue-seed7-\d{8}-\d{6}\.csv", file.as_posix())
    rows = read_csv(file)
    for row, episode in zip(rows, result.episodes, strict=True):
        assert {name: float(row[name]) for name in episode} == episode
        assert {
            **{"agent": "ppo", "env": "Cue", "checkpoint": str(trained.best_checkpoint)},
            **{"training_steps": "64", "stop_criteria": '{"steps": 64}', "policies": ""},
            **{"seed": "7", "training_seed": "7", "version/torch": version("torch"), "format": "1"},
        }.items() <= row.items()


def test_a_table_has_a_column_for_each_agent_and_gaps_where_it_was_away():
    result = loaded(Relay, "fixed", action={"early": 2, "late": 3}).run(2, write_results=True)
    assert result.returns == [10, 10] and result.info == {"speed": 20}
    frames = parquet_tables(result)
    assert list(frames) == ["reward", "info/speed"]
    assert frames["reward"].fillna(-1).to_dict("list") == {
        "episode": [0, 0, 0, 1, 1, 1],
        "step": [0, 1, 2] * 2,
        "early": [2, 2, -1] * 2,
        "late": [-1, 3, 3] * 2,
    }
    assert frames["info/speed"].fillna(-1)["late"].tolist() == [-1, 20, 30] * 2
    attached = json.loads(pyarrow.parquet.read_schema(result.files[1]).metadata[b"fastframes"])
    assert attached == result.metadata | {"metric": "reward", "format": 1}


def test_mobile_envs_tables_agree_with_its_own_means():
    simulation = loaded("mobile-small-central-v0", "greedy-all")
    result = simulation.run(2, write_results=True, episode_length=6)
    assert result.metadata["versions"]["mobile_env"] == version("mobile-env")
    frames = parquet_tables(result)
    assert list(frames["datarate"]) == ["episode", "step", *"01234"]
    utility = frames["utility"].set_index(["episode", "step"]).mean(axis=1)
    assert utility.groupby("episode").sum().tolist() == pytest.approx(result.returns)


def test_an_info_dict_by_number_is_a_metric_by_agent():
    class Stations(Counter):
        def step(self, action):
            return *super().step(action)[:4], {"load": {0: 1, 1: self._time}, "x": {"step": 9}}

    result = loaded(lambda: Stations(length=2), "random").run(1, write_results=True)
    assert result.info == {"load": 1.25, "x/step": 9}
    frames = parquet_tables(result)
    assert frames["info/load"]["1"].tolist() == [1, 2]
    assert frames["info/x"].to_dict("list") == {"episode": [0, 0], "step": [0, 1], "step_": [9, 9]}


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1", "  =1"])
def test_a_formula_stays_text_and_a_negative_number_a_number(text):
    metadata = {"env": text, "agent": "a;=1", "versions": {}}
    Path("t.csv").write_bytes(tables.encode_csv([{"return": -1.5}], metadata))
    (row,) = read_csv("t.csv")
    assert row["env"] == f"'{text}"
    assert b'\n-1.5,"' in (data := Path("t.csv").read_bytes()) and b',"a;=1",' in data


def test_nothing_is_overwritten_within_one_second(monkeypatch):
    monkeypatch.setattr(files.time, "strftime", lambda _: "now")
    simulation = loaded(Relay, "random", out="deep/er")
    first, second = (simulation.run(n, write_results=True).files for n in (1, 2))
    assert [file.name for file in second[:2]] == [
        "random-Relay-seed0-now-2.csv",
        "random-Relay-seed0-now-2.reward.parquet",
    ]
    assert (len(read_csv(first[0])), len(read_csv(second[0]))) == (1, 2)


def test_a_name_taken_at_the_last_moment_moves_all_the_files(monkeypatch, tmp_path):
    monkeypatch.setattr(files.time, "strftime", lambda _: "now")
    monkeypatch.setattr(files.os, "listdir", lambda _: [])
    (tmp_path / "a-now.gif").write_bytes(b"theirs")
    written = files.write_new(tmp_path, ["a"], [("", "csv", b"1"), ("", "gif", b"2")])
    assert [file.name for file in written] == ["a-now-2.csv", "a-now-2.gif"]
    assert (tmp_path / "a-now.gif").read_bytes() == b"theirs"
    assert not (tmp_path / "a-now.csv").exists()


def test_awkward_names_stay_in_the_folder_and_apart(tmp_path):
    parts = ["../up", "a b", "A/B", "é" * 300, "x" * 300]
    written = files.write_new(tmp_path, ["../x"], [(p, "parquet", p.encode()) for p in parts])
    assert [file.read_text("utf-8") for file in written] == parts
    assert {file.parent for file in written} == {tmp_path}


def test_what_would_lose_the_results_is_refused_before_playing(monkeypatch):
    log = []
    Path("taken").touch()
    with pytest.raises(OSError, match="choose another folder"):
        loaded(lambda: Counter(log=log), "random", out="taken").run(1, write_results=True)
    assert not log
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(ImportError, match='"eval" extra'):
        loaded(Relay, "random").run(1, write_results=True)
    assert not Path("results").exists()
