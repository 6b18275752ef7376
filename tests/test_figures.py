"""The manual's figures are those of the kept results."""

import shutil

import pytest

from benchmarks import markdown, page


@pytest.mark.parametrize("path", page.PAGES, ids=lambda path: path.name)
def test_redrawing_changes_nothing(path, tmp_path):
    copy = shutil.copy(path, tmp_path / path.name)
    markdown.fill(copy, page.blocks(page.read(page.KEPT)))
    assert "<!-- end -->" in path.read_text("utf-8")
    assert copy.read_text("utf-8") == path.read_text("utf-8")
