"""The Python in the manual runs as printed. A page's snippets run in order, as one script."""

import re

import pytest

from tests.support import ROOT, python

REFERENCE = ("lazy-frames", "frame-deque", "replay-buffer", "prioritized-replay-buffer", "batch")
REFERENCE += ("batches", "dataset", "step-buffer", "transition-writer")


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        pytest.param("docs/extending.md", marks=pytest.mark.long),
        *(f"docs/reference/{name}.md" for name in REFERENCE),
    ],
)
def test_snippets(page, tmp_path):
    snippets = re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)
    assert snippets
    script = tmp_path / "snippets.py"
    script.write_text("\n".join(snippets))
    python(script, cwd=tmp_path)
