"""progress.csv, as training writes it and as people save it again."""

import csv
import math

import pytest

from fastframes.harness._runs.history import read_history

from .toys import Cue, small

TEXT = "iterations,steps,return_mean\n1,64,\n2,128,-2.5\n"
ROWS = [{"iterations": 1, "steps": 64}, {"iterations": 2, "steps": 128, "return_mean": -2.5}]


@pytest.mark.parametrize(
    "text",
    [
        TEXT.strip(),
        TEXT.replace("\n", "\r"),
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        "\n" + TEXT + ",,\n \n",
        TEXT.replace("\n", ",\n"),
        TEXT.replace("64,", "64"),
        TEXT.replace(",", " , "),
        TEXT.replace("64", "64.0"),
        "iterations,steps,return_mean\n2,128,-2.5\n1,64,\n",
        TEXT + "1",  # A crash cut the row of iteration 1x short.
    ],
)
def test_a_file_that_was_saved_again_keeps_its_rows(text, tmp_path):
    (tmp_path / "progress.csv").write_bytes(text.encode())
    assert repr(read_history(tmp_path, math.inf)) == repr(ROWS)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (TEXT.replace(",", ";").encode(), "iterations;steps.*lacks the column"),
        (TEXT.replace("-2.5", '"-2,5"').encode(), "'-2,5' in the column 'return_mean'"),
        (TEXT.replace("-2.5", "-2,5").encode(), "more cells"),
        (TEXT.encode("utf-16"), "'utf-8' codec"),
    ],
)
def test_one_that_cannot_be_read_names_the_cause(data, cause, tmp_path):
    (tmp_path / "progress.csv").write_bytes(data)
    with pytest.raises(ValueError, match=cause):
        read_history(tmp_path, math.inf)


def test_names_stay_text_and_resuming_keeps_every_row(tmp_path):
    class Sly(Cue):
        def step(self, action):
            return *super().step(action)[:4], {"a;=3+3;": 1, "b\rc": 2}

    callbacks = [lambda _, row: row.update({"=1+1": -3})]
    before = small(Sly, out=tmp_path).train({"iterations": 2}, callbacks=callbacks).history
    file = tmp_path / "progress.csv"
    assert b',"info/a;=3+3;",' in file.read_bytes() and b',"\'=1+1"' in file.read_bytes()

    file.write_bytes(file.read_bytes().strip())
    assert small(Sly).train({"iterations": 3}, tmp_path).history[:2] == before
    with file.open(newline="") as stream:
        assert [row["'=1+1"] for row in csv.DictReader(stream)] == ["-3.0", "-3.0", ""]
