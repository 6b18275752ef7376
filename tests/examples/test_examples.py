"""Each program in examples/ runs briefly, on public names alone."""

import ast
import re

import pytest

from tests.support import ROOT, python

BRIEFLY = {
    "actors_and_learner": "--updates 20 --episode-steps 50",
    "behaviour_cloning": "--epochs 2",
    "demonstrations_and_play": "--steps 40 --demonstrated 100",
    "drq_from_pixels": "--steps 60 --warm-up 50 --batch-size 8",
    "reaching_goals": "--updates 5",
    "torchrl_dqn": "--steps 64",
    "world_model_loop": "--steps 130 --warm-up 90",
}
# DrQ's example renders with OSMesa, a package of the system. The others take long to start.
HEAVY = "drq_from_pixels", "actors_and_learner", "torchrl_dqn"
EXAMPLES = sorted((ROOT / "examples").glob("*.py"))


@pytest.mark.long
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.release] * (name in HEAVY)) for name in BRIEFLY]
)
def test_it_runs_and_takes_less_than_plain_arrays(name, tmp_path):
    path = ROOT / "examples" / f"{name}.py"
    env = {"MUJOCO_GL": "osmesa", "PYTHONPATH": str(ROOT)}
    options = "-W", "error::UserWarning:__main__"
    output = python(*options, path, *BRIEFLY[name].split(), env=env, cwd=tmp_path)
    sizes = re.search(r"memory: ([\d,]+) bytes; plain arrays: ([\d,]+)", output).groups()
    ours, plain = (int(size.replace(",", "")) for size in sizes)
    assert 3 * ours < plain


@pytest.mark.long
@pytest.mark.release
def test_an_algorithm_in_one_file_learns_pendulum(tmp_path):
    """Random play scores about -1,200."""
    output = python(ROOT / "examples/own_algorithm.py", env={"PYTHONPATH": str(ROOT)}, cwd=tmp_path)
    assert float(re.search(r"Mean return of 20 episodes: (\S+)", output)[1]) > -300


def test_none_is_left_out():
    assert {path.stem for path in EXAMPLES} == {*BRIEFLY, "own_algorithm"}


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_it_uses_no_private_name(path):
    for node in ast.walk(ast.parse(path.read_text())):
        name = getattr(node, "attr", None) or getattr(node, "module", None) or ""
        assert not re.search(r"(^|\.)_[a-z]", name), name
