"""Hindsight experience replay for Stable-Baselines3."""

from typing import Any

from stable_baselines3 import her

from fastframes._wrappers.fields import Array
from fastframes.compat.sb3._arguments import action_row, assigned
from fastframes.compat.sb3._replay import DictReplayBuffer
from fastframes.compat.sb3._store import ObservationStore


class HerReplayBuffer(her.HerReplayBuffer, DictReplayBuffer):  # type: ignore[override]
    """Stable-Baselines3's `HerReplayBuffer`, with its observations and goals compressed.

    A seeded run samples the same batches as on the original.

    Args:
        buffer_size, observation_space, action_space, env, device, n_envs: The algorithm gives
            these.
        optimize_memory_usage, handle_timeout_termination: As in the original.
        n_sampled_goal, goal_selection_strategy, copy_info_dict: As in the original.
        threads: The most threads to decode with. By default, as many as the process may use.

    Raises:
        ValueError: From `add`, if a value does not have the shape of its space.

    Example:
        >>> from stable_baselines3 import DQN
        >>> from stable_baselines3.common.envs import BitFlippingEnv
        >>> from fastframes.compat.sb3 import HerReplayBuffer
        >>> model = DQN("MultiInputPolicy", BitFlippingEnv(4), replay_buffer_class=HerReplayBuffer)
        >>> model.learn(20).replay_buffer.size()
        20
    """

    __module__ = "fastframes.compat.sb3"

    def __init__(self, *args: Any, threads: int | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._store = ObservationStore.empty(self, threads)  # SB3's class passes no option on.

    def add(
        self, obs: Any, next_obs: Any, action: Array, reward: Array, done: Array, infos: Any
    ) -> None:
        # SB3's class forgets the episode that a row belongs to before it stores the row, so
        # whatever would be refused has to be found first.
        obs, next_obs = self._store.row_of(obs, "obs"), self._store.row_of(next_obs, "next_obs")
        action_row(self, action, reward, self.actions.dtype)
        for name, values in ("reward", reward), ("done", done):
            assigned(values, (self.n_envs,), self.rewards.dtype, name)
        super().add(obs, next_obs, action, reward, done, infos)

    def __getstate__(self) -> dict[str, Any]:
        state = DictReplayBuffer.__getstate__(self)
        del state["env"]  # As in SB3, loading gives it the model's.
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        DictReplayBuffer.__setstate__(self, state)
        self.env = None
