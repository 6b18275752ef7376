"""The Python of the manual and of the docstrings runs as printed, and nothing public lacks one."""

import inspect
import re

import numpy as np
import pytest

from tests import manual
from tests.support import ROOT, in_subprocess

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
# tests/distributed/test_cluster.py runs these two, and sees to it that Ray stays on this machine.
ON_RAY = {"distributed.md", "fastframes.distributed"}
OPTIONS = {"env": {"PYTHONPATH": str(ROOT)}, "timeout": 300}


@pytest.mark.long
@pytest.mark.parametrize(
    "page",
    [page for page in sorted(PAGES) if "```python" in page.read_text() and page.name not in ON_RAY],
    ids=lambda page: page.name,
)
def test_a_page_runs(page, tmp_path):
    in_subprocess(manual.run_page, str(page), cwd=tmp_path, **OPTIONS)


@pytest.mark.long
def test_the_examples_in_docstrings_run(tmp_path):
    modules = [module for module in manual.PUBLIC_MODULES if module not in ON_RAY]
    in_subprocess(manual.run_docstrings, *modules, cwd=tmp_path, **OPTIONS)


def test_a_wrong_page_fails(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```python\nx = 1\n```\n\n<!-- clear-namespace -->\n\n```python\nx\n```\n")
    with pytest.raises(NameError, match="'x'"):
        manual.run_page(page)


def gaps_in(documented):
    """The arguments that a docstring leaves out, and "Returns" if it leaves out the result."""
    text, signature = inspect.getdoc(documented), inspect.signature(documented)
    section = re.search(r"^(?:Args|Attributes):\n((?: .*\n?)+)", text, re.M)
    heads = re.findall(r"^    (\S.*?):", section[1], re.M) if section else []
    named = {"self", "blueprint", *re.findall(r"\w+", " ".join(heads))}  # The harness gives those.
    gaps = [
        name
        for name, parameter in signature.parameters.items()
        if name not in named and "VAR" not in parameter.kind.name
    ]
    returns = signature.return_annotation not in (None, "None", signature.empty)
    return gaps + ["Returns"] * (returns and "Returns:" not in text)


def follows_another_library(module, name):
    """A method that NumPy, Gymnasium or a drop-in's original defines needs only a summary."""
    return "compat" in module or name in ("reset", "step") or hasattr(np.ndarray, name)


@pytest.mark.long
@pytest.mark.parametrize("module", manual.PUBLIC_MODULES)
def test_every_public_name_has_its_arguments_its_result_and_an_example(module):
    reference = "".join(page.read_text() for page in ROOT.glob("docs/api/*.md"))
    for owner in manual.public_objects(module):
        assert re.search(rf":: {module}(\.{owner.__name__}\b|\n)", reference), owner
        assert ">>>" in owner.__doc__ and not gaps_in(owner), owner
        for name, method in manual.methods_of(owner).items():
            assert inspect.getdoc(method), (owner, name)
            assert follows_another_library(module, name) or not gaps_in(method), (owner, name)
