"""What is tested in other environments: wheels, the git URL, and older gym and Gymnasium.

The sessions take the sdist in dist/ or the modules in fastframes/, which make builds for them.
"""

import functools
import json
import shutil
import tempfile
import zipfile
from pathlib import Path

import nox

nox.options.default_venv_backend = "uv|virtualenv"
nox.options.download_python = "never"
nox.options.error_on_missing_interpreters = True
nox.options.sessions = ["compat"]

ROOT = Path(__file__).parent
PYTHONS = ["3.10", "3.11", "3.12", "3.13", "3.14", "3.15"]
NO_ATARI = {"3.15"}  # ale-py has no wheel for these.

# The tests of storage that need no optional package. Each wheel must pass them.
WHEEL_TESTS = [
    *("frames/test_leaks.py", "frames/test_robustness.py"),
    *("replay/adding/test_arguments.py", "replay/adding/test_types.py"),
    *("replay/formats/test_files.py", "replay/formats/test_packets.py"),
    *("replay/reading/test_prefetch.py", "replay/reading/test_selection.py"),
    "replay/stores/test_spill.py",
]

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


def _only(session: nox.Session, folder: Path, pattern: str) -> Path:
    files = list(folder.glob(pattern))
    if len(files) != 1:
        session.error(
            f"{folder} must hold one {pattern}, but holds {len(files)}: "
            "use `make release`, which builds it afresh"
        )
    return files[0]


def _repaired(session: nox.Session, wheel: Path) -> Path:
    """The wheel with its manylinux tag. It must need no library that would have to be bundled."""
    folder = Path(session.create_tmp(), "repaired").resolve()
    shutil.rmtree(folder, ignore_errors=True)
    session.install("auditwheel", "patchelf")
    session.run("auditwheel", "repair", "--wheel-dir", folder, wheel, silent=True)
    repaired = _only(session, folder, "*manylinux*.whl")
    with zipfile.ZipFile(repaired) as archive:
        names = archive.namelist()
    if bundled := [name for name in names if name.startswith("fastframes.libs/")]:
        session.error(f"{repaired.name} bundles {bundled}")
    if not any(name.endswith("/LZ4.txt") for name in names):
        session.error(f"{repaired.name} lacks LZ4's licence")
    return repaired


def _measure_when_installed(session: nox.Session, url: str) -> None:
    """As a user would: pip in a new venv, far from the checkout and from make's settings."""
    env = {"PYTHONPATH": None, "CMAKE_ARGS": None, "MAKEFLAGS": None}
    has_atari = session.python not in NO_ATARI
    extra, game = ("atari", "ALE/Pong-v5") if has_atari else ("gymnasium", "CartPole-v1")
    with tempfile.TemporaryDirectory(prefix="fastframes ") as folder, session.chdir(folder):
        session.run("python", "-m", "venv", "venv")
        run = functools.partial(session.run, env=env, external=True, silent=True)
        tools = Path(folder, "venv", "bin")
        run(
            tools / "python", "-m", "pip", "install", "--no-compile", f"fastframes[{extra}] @ {url}"
        )
        arguments = "measure", game, "--steps", "2000", "--json"
        result = json.loads(run(tools / "fastframes", *arguments, stderr=None))
    size = result["bytes_per_transition"]
    session.log(f"{result['checked']} samples checked, {size:.0f} bytes each, {result['simd']}")
    if not result["checked"] or size > 1000:
        session.error(f"fastframes measure gave {result}")


def _run_tests(session: nox.Session, files: list[str], *options: str) -> None:
    """From a copy in the session's own folder, where the checkout's package is out of reach."""
    scratch = Path(session.create_tmp()).resolve()
    shutil.rmtree(scratch / "tests", ignore_errors=True)
    for folder in {"format", *(file.split("/")[0] for file in files)}:
        shutil.copytree(ROOT / "tests" / folder, scratch / "tests" / folder)
    for name in ("__init__.py", "conftest.py", "support.py"):
        shutil.copy(ROOT / "tests" / name, scratch / "tests")
    (scratch / "pytest.ini").touch()
    pytest = "python", "-m", "pytest", "-q", "--disable-warnings", *options, *session.posargs
    with session.chdir(scratch):
        session.run(*pytest, *(f"tests/{file}" for file in files), env={"PYTHONPATH": None})


@nox.session
def install_from_git(session: nox.Session) -> None:
    """Install the last commit from its URL, and run it."""
    if not (ROOT / ".git").exists():
        session.skip(f"{ROOT} is not a git repository")
    # The pip that comes with Python 3.11 refuses a git URL without a host.
    url = ROOT.resolve().as_uri().replace("file://", "git+file://localhost", 1)
    _measure_when_installed(session, url)


@nox.session(python=PYTHONS)
def wheel(session: nox.Session) -> None:
    """Build a wheel from the sdist, repair, install and test it, and put it in dist/."""
    folder = Path(session.create_tmp(), "built").resolve()
    shutil.rmtree(folder, ignore_errors=True)
    session.install("pip")
    sdist = _only(session, ROOT / "dist", "*.tar.gz")
    build = "pip", "wheel", "--no-deps", "--no-cache-dir", "--wheel-dir", folder, sdist
    session.run("python", "-m", *build, silent=True)
    repaired = _repaired(session, _only(session, folder, "*.whl"))
    _measure_when_installed(session, repaired.as_uri())
    session.install("pytest", "psutil", "hypothesis", repaired)
    _run_tests(session, WHEEL_TESTS, "-m", "not slow and not long")
    shutil.copy(repaired, ROOT / "dist")


@nox.session
@nox.parametrize("name", list(ENVIRONMENTS), ids=list(ENVIRONMENTS))
def compat(session: nox.Session, name: str) -> None:
    """Run the tests that apply to one version, with no other of the two libraries installed."""
    packages, files = ENVIRONMENTS[name]
    session.install("pytest", "lz4", *packages)
    package = Path(session.create_tmp(), "fastframes")
    shutil.rmtree(package, ignore_errors=True)
    shutil.copytree(ROOT / "fastframes", package)
    _run_tests(session, EVERY_VERSION + files)
