"""What follows an episode's end in a single environment that nobody resets."""

import enum
from collections.abc import Callable
from typing import Any

from fastframes._wrappers.arrays import as_array, same_values
from fastframes._wrappers.fields import Fields
from fastframes._wrappers.finals import final_key
from fastframes._wrappers.library import layers_of, library_of, origins, version_of
from fastframes._wrappers.modes import HOW_TO_DECLARE, declared_by_wrappers, first_mode, in_metadata
from fastframes._wrappers.reuse import End, ReuseCheck, protect_finals
from fastframes._wrappers.vector_kinds import refuse_batched

_NEXT_STEP = {("gymnasium", "Autoreset")}
_SAME_STEP = {("gym", "AutoResetWrapper"), ("gymnasium", "AutoResetWrapper")}


class SingleAutoreset:
    """Follows one environment's resets. Tell it of every step that ends an episode.

    Attributes:
        is_over: Whether an episode has ended and no other has begun. Clear it when one does.
    """

    def __init__(self, env: Any, fields: Fields, wrapper: str) -> None:
        refuse_batched(env, wrapper)
        layers = layers_of(env)
        self._fields, self._wrapper, self._name = fields, wrapper, type(layers[-1]).__name__
        self.is_over = False
        # A library's own wrapper knows nothing of an end that a wrapper outside it adds.
        self._resetter = next((e for e in layers if origins(e) & (_NEXT_STEP | _SAME_STEP)), None)
        self._mode = _declared_mode(layers) if self._resetter is None else None
        is_safe = False
        if self._resetter is not None and origins(self._resetter) & _SAME_STEP:
            protect_finals([self._resetter.env])
            self._mode, is_safe = "SameStep", True
        self._needs_final = self._mode == "SameStep" and not is_safe
        self._reuse = ReuseCheck(fields.labels, layers, is_safe)

    def next_step_resets(self) -> bool:
        """Say whether a step, while `is_over`, only resets. Refuse it if nothing says."""
        if self._mode == "NextStep" or getattr(self._resetter, "autoreset", None):
            return True
        if self._mode == "Disabled":
            return False
        raise ValueError(
            f"{self._wrapper}.step was called after an episode's end, but {self._name} does not "
            "say how it resets. Call reset after each end. If it does reset itself, the ending "
            f"step may have shown the next episode's first observation. {HOW_TO_DECLARE}"
        )

    def after_end(self, obs: Any, info: Any, before: Callable[[], list[Any]]) -> str | None:
        """Return the key of the final observation in `info`, if `obs` begins the next episode.

        `before` gives the fields of the observation that came before the step.
        """
        self.is_over, key = True, final_key(info)
        if self._mode is None and self._resetter is None and key and self._differ(info[key], obs):
            self._mode = "SameStep"
        if self._mode != "SameStep":
            return None
        if key is None:
            if self._needs_final:
                raise ValueError(
                    f"{self._name} ended under same-step autoreset, but info['final_obs'] does "
                    "not hold its final observation"
                )
            return None
        if self._reuse.doubted:
            split = self._fields.split
            self._reuse.require_whole([End(before(), split(info[key], key), split(obs))])
        self.is_over = False
        return key

    def _differ(self, final: Any, obs: Any) -> bool:
        """Say whether `final` is another observation than `obs`, which only a reset explains."""
        try:
            finals = [as_array(part) for part in self._fields.split(final)]
        except (ValueError, TypeError):
            return False
        pairs = list(zip(finals, map(as_array, self._fields.split(obs)), strict=True))
        is_observation = all(a.shape == b.shape and a.dtype.kind in "biufc" for a, b in pairs)
        return is_observation and not all(same_values(*pair) for pair in pairs)


def _declared_mode(layers: list[Any]) -> str | None:
    core = layers[-1]
    declared = [*declared_by_wrappers(layers), getattr(core, "autoreset_mode", None)]
    declared.append(in_metadata(core))
    # These vectors write their own mode, always as an enum, into their environments' classes.
    if (1, 1) <= version_of(library_of(core)) < (1, 4) or ("mani_skill", "BaseEnv") in origins(
        core
    ):
        declared = [mode for mode in declared if not isinstance(mode, enum.Enum)]
    return first_mode(*declared)
