"""What a build finds in the checkout."""

import os
import shutil
from pathlib import Path

from setuptools.config.pyprojecttoml import read_configuration

from tests.support import ROOT


def test_the_search_for_packages_finds_them_all_and_enters_no_other_folder(tmp_path, monkeypatch):
    """It follows links, so Wine's link to / in build/ would keep it busy without end."""
    shutil.copytree(ROOT / "fastframes", tmp_path / "fastframes")
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "build/wine").mkdir(parents=True)
    entered, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: entered.append(Path(path)) or scandir(path))

    packages = read_configuration(tmp_path / "pyproject.toml")["tool"]["setuptools"]["packages"]

    assert tmp_path / "fastframes" in entered
    assert tmp_path / "build" not in entered
    folders = {file.parent.relative_to(tmp_path) for file in tmp_path.rglob("*.py")}
    assert set(packages) == {".".join(folder.parts) for folder in folders}
