"""Training and evaluation of agents. See docs/training.md and docs/evaluation.md."""

from fastframes._extras import require as _require

for _module in ("torch", "gymnasium", "safetensors", "tensorboard", "tqdm"):
    _require(_module, "train", "Training or evaluation")

from fastframes.harness._distributions import entropy_from_logits  # noqa: E402
from fastframes.harness._evaluation.players import Player  # noqa: E402
from fastframes.harness._evaluation.running import RunResult  # noqa: E402
from fastframes.harness._optim import Schedule, SharedRMSprop  # noqa: E402
from fastframes.harness._seeding import seed_everything  # noqa: E402
from fastframes.harness._simulation import Simulation, TrainResult  # noqa: E402

__all__ = [
    "Player",
    "RunResult",
    "Schedule",
    "SharedRMSprop",
    "Simulation",
    "TrainResult",
    "entropy_from_logits",
    "seed_everything",
]
