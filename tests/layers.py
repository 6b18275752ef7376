"""`python -m tests.layers`, which `make lint` runs: the rules that import-linter cannot check."""

import ast
import re
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
# Each folder of the core may include only those before it. docs/architecture.md has the same list.
CORE = [
    *("support", "kernels", "records", "codec"),
    *("replay/store", "replay/sample", "replay/decode", "replay", "snapshot", "wire", "growth"),
]


def includes_from_above(root):
    for path in sorted(root.rglob("*.[ch]pp")):
        own = path.parent.relative_to(root).as_posix()
        for included in re.findall(r'^#include "(.+)/\w+\.hpp"', path.read_text(), re.M):
            if own not in CORE or included not in CORE[: CORE.index(own) + 1]:
                yield f"{path} includes a file of {included}, which is not below it"


def private_names(folder):
    """Those that the classes in `folder` define, or set on themselves."""
    for path in folder.rglob("*.py"):
        for owner in ast.walk(ast.parse(path.read_text())):
            for node in ast.walk(owner) if isinstance(owner, ast.ClassDef) else ():
                is_set = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
                name = node.attr if is_set else getattr(node, "name", None) or ""
                if re.match("_[a-z]", name):
                    yield name


def private_uses(package):
    """The drop-ins and Ray's shards use what holds their content as any other caller would."""
    holders = "adding", "reading", "steps", "stores"
    names = {name for folder in holders for name in private_names(package / "_replay" / folder)}
    for path in (
        path for name in ("compat", "distributed") for path in (package / name).rglob("*.py")
    ):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Attribute) and node.attr in names:
                owner = ast.unparse(node.value)
                if re.search(r"(buffer|core|like|writer|empty)$", owner):
                    yield f"{path}:{node.lineno} uses {owner}.{node.attr}, which is private"


if __name__ == "__main__":
    faults = [*includes_from_above(ROOT / "csrc/core"), *private_uses(ROOT / "fastframes")]
    sys.exit("\n".join(faults) or None)
