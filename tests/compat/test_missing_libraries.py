import subprocess
import sys

import pytest

# In `sys.modules`, None makes a module look as if it were not installed.
HIDE = "import sys; sys.modules.update(dict.fromkeys({!r}))\n"
EVERYTHING = ["gym", "gymnasium", "stable_baselines3", "ale_py", "cv2", "torch"]


def run(hidden, code):
    command = [sys.executable, "-c", HIDE.format(hidden) + code]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    ("hidden", "code", "extra"),
    [
        (EVERYTHING, "import fastframes.compat.sb3", "sb3"),
        (EVERYTHING, "import fastframes.compat.gymnasium", "gymnasium"),
        (EVERYTHING, "from fastframes.compat.gym import *; FrameStack(None, 4)", "gymnasium"),
        (EVERYTHING, "from fastframes.compat.genrl import *; FrameStack(None)", "gymnasium"),
        (EVERYTHING, "from fastframes.compat.baselines import *; make_atari('Pong')", "atari"),
        (["cv2"], "from fastframes.compat.baselines import *; wrap_deepmind(None)", "atari"),
    ],
)
def test_a_drop_in_says_what_to_install(hidden, code, extra):
    last_line = run(hidden, code).stderr.splitlines()[-1]
    assert last_line.startswith("ModuleNotFoundError")
    assert f'pip install ".[{extra}]"' in last_line


def test_lazy_frames_need_no_library():
    code = (
        "from fastframes.compat import baselines, genrl, gym\n"
        "print(*(module.LazyFrames([[1], [2]]).shape for module in (baselines, genrl, gym)))"
    )
    assert run(EVERYTHING, code).stdout == "(2,) (2, 1) (2, 1)\n"
