"""Training and evaluation of agents. See docs/training.md and docs/evaluation.md."""

import sys as _sys

from fastframes._extras import require as _require

for _module in ("torch", "gymnasium", "filelock", "msgspec", "safetensors", "tensorboard", "tqdm"):
    _require(_module, "train", "Training or evaluation")

from fastframes.harness._algorithms.base import Algorithm  # noqa: E402
from fastframes.harness._evaluation.players import Player  # noqa: E402
from fastframes.harness._evaluation.running import RunResult  # noqa: E402
from fastframes.harness._nn.distributions import entropy_from_logits  # noqa: E402
from fastframes.harness._nn.optim import Schedule, SharedRMSprop  # noqa: E402
from fastframes.harness._runtime.seeds import seed_everything  # noqa: E402
from fastframes.harness._simulation import Simulation  # noqa: E402
from fastframes.harness._training.spec import TrainResult  # noqa: E402

__all__ = [
    "Algorithm",
    "Player",
    "RunResult",
    "Schedule",
    "SharedRMSprop",
    "Simulation",
    "TrainResult",
    "entropy_from_logits",
    "seed_everything",
]

# Pickles that 0.1.0 made of a `Schedule` or a `SharedRMSprop` name this module.
_sys.modules[f"{__name__}._optim"] = _sys.modules[Schedule.__module__]
