"""What the package promises as a whole."""

import pytest

from tests.support import ROOT, python

USE_THE_BASE_INSTALL = """
import sys
import numpy
before = set(sys.modules)

import fastframes
from fastframes._cli import main
buffer = fastframes.PrioritizedReplayBuffer(10)
buffer.add(fastframes.LazyFrames([1, 2]), 0, 0, fastframes.LazyFrames([2, 3]), False)
buffer.sample(1)
buffer.save(sys.argv[1])
assert main(["inspect", sys.argv[1]]) == 0

imported = {name.split(".")[0] for name in set(sys.modules) - before}
print(*sorted(name for name in imported - sys.stdlib_module_names if "cython" not in name))
"""


def test_frames_replay_and_inspect_import_nothing_but_numpy(tmp_path):
    imported = python("-c", USE_THE_BASE_INSTALL, tmp_path / "buffer").splitlines()[-1]
    assert set(imported.split()) - {"numpy"} == {"fastframes"}


def test_every_public_name_is_listed():
    import fastframes

    public = {name for name in vars(fastframes) if not name.startswith("_")}
    assert public - {"compat", "distributed", "harness"} == set(fastframes.__all__)


def test_the_version_has_a_changelog(capsys):
    import fastframes
    from fastframes._cli import main

    with pytest.raises(SystemExit):
        main(["--version"])
    assert capsys.readouterr().out.strip() == fastframes.__version__
    assert f"\n## {fastframes.__version__}\n" in (ROOT / "CHANGELOG.md").read_text()


@pytest.mark.long
def test_the_stubs_match_the_native_modules():
    stubs = sorted((ROOT / "fastframes").rglob("*.pyi"))
    modules = [".".join(stub.relative_to(ROOT).with_suffix("").parts) for stub in stubs]
    options = (
        "--mypy-config-file",
        "tests/stubtest.ini",
        "--allowlist",
        "tests/stubtest-allowlist.txt",
    )
    assert "Success" in python("-m", "mypy.stubtest", *options, *modules, timeout=600)
