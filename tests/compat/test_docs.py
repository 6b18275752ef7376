"""The snippets on the pages about wrappers and drop-ins run as printed."""

import re

import pytest

from tests.support import ROOT

REFERENCE = ("frame-stack", "vector-frame-stack", "record-transitions")


@pytest.mark.parametrize("page", ["migrating", *(f"reference/{name}" for name in REFERENCE)])
def test_snippets(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.split(r"^```(?:python)?$", (ROOT / f"docs/{page}.md").read_text(), flags=re.M)[1::2]
    assert blocks
    names = {}
    for block in blocks:
        # A reader of the guide copies one library's snippet, so each must stand alone.
        exec(compile(block, page, "exec"), {} if page == "migrating" else names)
