"""The wrappers and drop-ins against each supported version of gym and Gymnasium.

Each session tests the wheel in build/wheel/, which `make test` builds.
"""

import shutil
from pathlib import Path

import nox

nox.options.default_venv_backend = "uv|virtualenv"

ROOT = Path(__file__).parent
WHEELS = ROOT / "build" / "wheel"

EVERY_VERSION = [
    "wrappers/test_frame_stack.py",
    "wrappers/test_record_transitions.py",
    "compat/test_genrl.py",
    "compat/test_baselines_stack.py",
]
GYM = ["compat/test_gym.py"]
VECTOR = ["wrappers/test_vector.py"]
GYMNASIUM = ["compat/test_gymnasium.py"]

# Name: what to install, and the tests that apply beyond EVERY_VERSION.
ENVIRONMENTS = {
    "gym-0.23": (["gym==0.23.1", "numpy==1.26.*", "pygame"], GYM),
    "gym-0.25": (["gym==0.25.2"], GYM),
    "gym-0.26": (["gym==0.26.2"], GYM + VECTOR),
    "gymnasium-0.29": (["gymnasium==0.29.1"], GYM + VECTOR),
    "gymnasium-1.0": (["gymnasium==1.0.0"], GYMNASIUM + VECTOR),
    "gymnasium-1.x": (
        ["gymnasium>=1.1,<2"],
        [*GYMNASIUM, *VECTOR, "wrappers/test_gymnasium.py"],
    ),
}


@nox.session
@nox.parametrize("name", list(ENVIRONMENTS), ids=list(ENVIRONMENTS))
def compat(session: nox.Session, name: str) -> None:
    """Run the tests that apply to one version, with no other of the two libraries installed."""
    packages, files = ENVIRONMENTS[name]
    wheels = list(WHEELS.glob("fastframes-*.whl"))
    if len(wheels) != 1:
        session.error(
            f"{WHEELS} must hold one fastframes wheel, but holds {len(wheels)}: empty it and run "
            "`pip wheel --no-deps -w build/wheel .`"
        )
    session.install("pytest", "lz4", *packages)
    session.install("--force-reinstall", "--no-deps", str(wheels[0]))

    # The tests run from a copy, so that the checkout's package cannot shadow the installed one.
    scratch = Path(session.create_tmp()).resolve()
    shutil.rmtree(scratch / "tests", ignore_errors=True)
    for folder in ("wrappers", "compat"):
        shutil.copytree(ROOT / "tests" / folder, scratch / "tests" / folder)
    (scratch / "tests" / "__init__.py").touch()
    (scratch / "pytest.ini").touch()
    session.chdir(scratch)
    session.env["PYTHONPATH"] = None
    paths = [f"tests/{file}" for file in EVERY_VERSION + files]
    session.run("python", "-m", "pytest", "-q", "--disable-warnings", *paths, *session.posargs)
