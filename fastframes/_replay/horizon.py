"""`n_step` and `gamma`, the two options that can be set after a buffer is made."""

from fastframes._replay.arguments import integer, real
from fastframes._replay.options import FixedOptions, Options


class HorizonAttributes(FixedOptions):
    _options: Options

    @property
    def n_step(self) -> int:
        """How many steps a return sums, unless a call says otherwise. It can be set."""
        return self._options.n_step

    @n_step.setter
    def n_step(self, value: int) -> None:
        self._options.n_step = integer("n_step", value)

    @property
    def gamma(self) -> float:
        """The discount factor, unless a call says otherwise. It can be set."""
        return self._options.gamma

    @gamma.setter
    def gamma(self, value: float) -> None:
        self._options.gamma = real("gamma", value, 1)
