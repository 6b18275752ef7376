"""A buffer's options as attributes. Assigning one takes effect, raises or warns."""

from typing import Any

from fastframes._replay.arguments import integer, real
from fastframes._replay.files import Content
from fastframes._replay.options import Options
from fastframes._warnings import warn

_FIXED = "it is fixed when the buffer is made"
WITHOUT_EFFECT = {
    **dict.fromkeys(
        ("stack_size", "stack_axis", "dtypes", "codec", "max_bytes", "threads"), _FIXED
    ),
    "spill": _FIXED,
    "alpha": "only a PrioritizedReplayBuffer has it, from when it is made",
    "beta": "pass it to each sample call",
    "seed": "call seed(n)",
    "discount": "the option is gamma",
    "n_steps": "the option is n_step",
}


class OptionAttributes:
    _options: Options
    _content: Content | None

    @property
    def n_step(self) -> int:
        """How many steps a return sums, unless a call says otherwise. It can be set."""
        return int(self._option("n_step"))

    @n_step.setter
    def n_step(self, value: int) -> None:
        self._set_option("n_step", integer("n_step", value))
        if self._content:
            self._content.core.expect_n_step(self.n_step)

    @property
    def gamma(self) -> float:
        """The discount factor, unless a call says otherwise. It can be set."""
        return float(self._option("gamma"))

    @gamma.setter
    def gamma(self, value: float) -> None:
        self._set_option("gamma", real("gamma", value, 1))

    def _option(self, name: str) -> Any:
        return vars(self)[name] if self._is_early(name) else getattr(self._options, name)

    def _set_option(self, name: str, value: Any) -> None:
        if "_options" in vars(self):
            setattr(self._options, name, value)
        else:
            vars(self)[name] = value

    def _is_early(self, name: str) -> bool:
        """Whether a subclass has set this, and has yet to call our `__init__`."""
        return "_options" not in vars(self) and name in vars(self)

    def _take_early_options(self) -> None:
        for name in "n_step", "gamma":
            if name in vars(self):
                setattr(self, name, vars(self).pop(name))

    def _check_assignment(self, name: str) -> None:
        # A subclass may keep such an attribute for its own use.
        is_ours = type(self).__module__ == "fastframes"
        is_new = name not in vars(self) and not isinstance(getattr(type(self), name, 0), property)
        if is_ours and is_new:
            warn(f"assigning {name} has no effect on the buffer: {WITHOUT_EFFECT[name]}")

    def __setattr__(self, name: str, value: Any) -> None:
        if name in WITHOUT_EFFECT:
            self._check_assignment(name)
        super().__setattr__(name, value)
