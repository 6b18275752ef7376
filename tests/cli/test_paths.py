"""In every path `~` is the home folder, and a file to write is not spelled as a folder."""

import json

import numpy as np
import pytest


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A home folder with frames in it. The working folder is another, and must stay empty."""
    home, work = tmp_path / "home", tmp_path / "work"
    home.mkdir()
    work.mkdir()
    np.save(home / "a:b.npy", np.arange(3 * 8 * 8, dtype=np.uint8).reshape(3, 8, 8))
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.chdir(work)
    yield home
    assert not list(work.iterdir())


def test_measure_and_inspect_use_the_home_folder(run, home):
    run("measure", "~/a:b.npy", "--save=~/b.ffrb")
    assert json.loads(run("inspect", "~/b.ffrb", "--gif=~/c.gif", "--json"))["transitions"] == 2
    assert (home / "c.gif").read_bytes().startswith(b"GIF")
    assert "overwrite" in run("measure", home / "a:b.npy", "--save=~/a:b.npy", status=1)
    assert "overwrite" in run("inspect", home / "b.ffrb", "--gif=~/b.ffrb", status=1)


@pytest.mark.parametrize("path", ["new/", "new/.", "~/new/"])
def test_a_folder_is_refused_as_a_file_before_any_work(run, home, path):
    assert "names a folder" in run("measure", "missing.npy", "--save", path, status=1)
    assert "names a folder" in run("inspect", "missing.ffrb", "--gif", path, status=1)
