"""Runs the Python of the manual and of the docstrings, with Sybil.

A page's blocks run in order and share their names, as one script would. These comments, each on a
line of its own, change that:

    <!-- skip: next -->          the next block is only shown
    <!-- clear-namespace -->     what follows must stand alone

The tests call this in a fresh process, so no page depends on what another has imported.
"""

import importlib
import inspect
from pathlib import Path

from sybil import Document, Sybil
from sybil.parsers import markdown
from sybil.parsers.rest import DocTestParser

PUBLIC_MODULES = (
    "fastframes",
    "fastframes.compat.baselines",
    "fastframes.compat.genrl",
    "fastframes.compat.gym",
    "fastframes.compat.gymnasium",
    "fastframes.compat.sb3",
    "fastframes.compat.torchrl",
    "fastframes.distributed",
    "fastframes.harness",
)


def _as_a_script(example):
    example.namespace["__name__"] = "__main__"
    exec(compile("\n" * example.line + example.parsed, example.path, "exec"), example.namespace)


def run_page(path):
    parsers = [
        markdown.CodeBlockParser("python", _as_a_script),
        markdown.SkipParser(),
        markdown.ClearNamespaceParser(),
    ]
    examples = list(Sybil(parsers).parse(Path(path)).examples())
    assert examples, path
    for example in examples:
        example.evaluate()


def public_objects(module):
    module = importlib.import_module(module)
    return [getattr(module, name) for name in module.__all__]


def methods_of(owner):
    """The public methods that fastframes has written for a class, in the order of its bases."""
    ours = [base for base in getattr(owner, "__mro__", ()) if "fastframes" in base.__module__]
    names = dict.fromkeys(name for base in reversed(ours) for name in vars(base))
    members = {name: getattr(owner, name, None) for name in names if not name.startswith("_")}
    return {name: member for name, member in members.items() if inspect.isroutine(member)}


def _run_docstring(documented, names):
    document = Document(inspect.getdoc(documented) or "", documented.__qualname__)
    document.namespace = names
    for region in DocTestParser()(document):
        document.add(region)
    for example in document.examples():
        example.evaluate()


def run_docstrings(*modules):
    """Each method's example goes on from its class's, and from no other."""
    for owner in (each for module in modules for each in public_objects(module)):
        _run_docstring(owner, {"__name__": "__main__"})
        for name, method in methods_of(owner).items():
            if ">>>" in (method.__doc__ or ""):
                names = {"__name__": "__main__"}
                _run_docstring(_introducer(owner, name), names)
                _run_docstring(method, names)


def _introducer(owner, name):
    """Buffers, datasets and writers share methods, whose examples use a `ReplayBuffer`."""
    from fastframes import ReplayBuffer

    shared = getattr(ReplayBuffer, name, None)
    return ReplayBuffer if shared and shared.__doc__ == getattr(owner, name).__doc__ else owner
