"""Wrappers that join the class tree of whichever library their environment comes from."""

import functools
import importlib.util
import sys
from types import ModuleType
from typing import TYPE_CHECKING, Any, SupportsIndex

from fastframes._extras import require
from fastframes._wrappers.dm import DmWrapper


def library_of(env: Any) -> ModuleType:
    """Return `gymnasium` or `gym`. An environment's library is imported already."""
    for name in ("gymnasium", "gym"):
        library = sys.modules.get(name)
        if library is not None and isinstance(env, (library.Env, library.vector.VectorEnv)):
            return library
    if not any(importlib.util.find_spec(name) for name in ("gymnasium", "gym")):
        require("gymnasium", "gymnasium", "Wrapping an environment")
    hint = ""
    if hasattr(env, "observation_spec"):
        hint = "; only FrameStack and RecordTransitions take a dm_env.Environment"
    if hasattr(env, "env_method"):
        hint = "; for a Stable-Baselines3 VecEnv, see fastframes.compat.sb3"
    raise TypeError(f"env must be a gym or Gymnasium environment, not {type(env).__name__}{hint}")


def version_of(library: ModuleType) -> tuple[int, ...]:
    return tuple(int(part) for part in library.__version__.split(".")[:2])


def is_vector(env: Any) -> bool:
    # Before Gymnasium 1.0, plain wrappers were also put round vector environments.
    return isinstance(layers_of(env)[-1], library_of(env).vector.VectorEnv)


def layers_of(env: Any) -> list[Any]:
    """Return the wrappers of `env`, outermost first, and then the environment or vector inside."""
    layers, core = [env], env.unwrapped
    while layers[-1] is not core:
        layers.append(vars(layers[-1]).get("env", core))
    # The `unwrapped` of ManiSkill's vector is its simulator, which passes for a single environment.
    vector = library_of(env).vector.VectorEnv
    while not isinstance(layers[-1], vector) and any(isinstance(e, vector) for e in layers):
        layers.pop()
    return layers


def origins(env: Any) -> set[tuple[str, str]]:
    """Return the package and name of each class of `env`, so that none has to be imported."""
    return {(cls.__module__.partition(".")[0], cls.__name__) for cls in type(env).__mro__}


def split_actions(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, tuple[Any, ...]]:
    """Return a step's action, taking it out of `kwargs` if it is there, and the other `args`."""
    if args:
        return args[0], args[1:]
    for name in ("action", "actions"):  # Libraries differ in what they call it.
        if name in kwargs:
            return kwargs.pop(name), args
    raise TypeError("step needs an action")


def reset_has_info(env: Any, result: Any, arguments: dict[str, Any]) -> bool:
    """Say whether `env.reset(**arguments)` gave `(obs, info)` or the observation alone."""
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        return False
    library = library_of(env)
    return (
        version_of(library) >= (0, 26)
        or bool(arguments.get("return_info"))
        or not isinstance(env.observation_space, library.spaces.Tuple)
    )


class LibraryWrapper:
    """A wrapper whose base class is chosen by the environment that it is given.

    `_wrap` turns the instance into one of a generated class that derives from the declared class
    and the library's wrapper. Doing so there, not in `__new__`, leaves subclasses free to have any
    constructor.
    """

    env: Any
    observation_space: Any
    _dm: Any = None  # What does the work, around an environment of dm_env's.

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def _wrap(self, env: Any, arguments: dict[str, Any] | None, base: str = "Wrapper") -> None:
        """Wrap one environment. `arguments` are what `gymnasium.make(env.spec)` will pass."""
        library = library_of(env)
        if is_vector(env):
            raise TypeError(
                f"{type(self).__name__} wraps one environment, but {type(env).__name__} is a "
                "vector environment: use VectorFrameStack"
            )
        wrapper = getattr(library, base)
        recorder = getattr(library.utils, "RecordConstructorArgs", None)
        if recorder is None or arguments is None:
            self._derive_from(wrapper)
        else:
            self._derive_from(wrapper, recorder)
            recorder.__init__(self, **arguments)
        if version_of(library) == (0, 25):
            wrapper.__init__(self, env, getattr(env, "new_step_api", False))
        else:
            wrapper.__init__(self, env)

    def _wrap_vector(self, envs: Any) -> None:
        library = library_of(envs)
        if hasattr(library.vector, "VectorWrapper"):
            wrapper = library.vector.VectorWrapper
            self._derive_from(wrapper)
        else:
            direct = isinstance(envs, library.vector.VectorEnv)
            wrapper = library.vector.VectorEnvWrapper if direct else library.Wrapper
            self._derive_from(_SplitCalls, wrapper)
        wrapper.__init__(self, envs)

    def _wrap_dm(self, env: Any, worker: Any) -> None:
        self.env, self._dm = env, worker
        self._derive_from(DmWrapper, sys.modules["dm_env"].Environment)

    def _derive_from(self, *bases: type) -> None:
        self.__class__ = _generated_class(_recipe(type(self))[0], *bases)

    def _reset_needed(self) -> Exception:
        error: Exception = library_of(self.env).error.ResetNeeded(
            f"{type(self).__name__}.step was called before reset"
        )
        return error

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        # A generated class cannot be found by name, so it is generated again.
        return (_blank, _recipe(type(self)), *super().__reduce_ex__(2)[2:])


class _SplitCalls:
    """The two-part calls of vector environments before Gymnasium 1.0.

    Outer wrappers make them in place of `step` and `reset`, and would otherwise bypass ours.
    """

    def step_async(self, actions: Any) -> None:
        self._pending_actions = actions

    def step_wait(self: Any) -> Any:
        return self.step(self._pending_actions)

    def reset_async(self, **kwargs: Any) -> None:
        pass

    def reset_wait(self: Any, **kwargs: Any) -> Any:
        return self.reset(**kwargs)

    def __del__(self) -> None:
        """The library's version closes the inner environment, which others may still hold."""


def _recipe(cls: type) -> tuple[type, ...]:
    """Return the declared class, then the bases that were added to it."""
    recipe: tuple[type, ...] = vars(cls).get("_generated_from", (cls,))
    return recipe


@functools.cache
def _generated_class(declared: type, *bases: type) -> Any:
    missing = tuple(base for base in bases if not issubclass(declared, base))
    if not missing:
        return declared
    # An environment's spec names each wrapper by module and class, and specs get saved.
    module = declared.__module__
    namespace = {
        "__module__": "fastframes" if module.startswith(f"{__package__}.") else module,
        "__qualname__": declared.__qualname__,
        "__doc__": declared.__doc__,
        "_generated_from": (declared, *bases),
    }
    return type(declared.__name__, (declared, *missing), namespace)


def _blank(declared: type, *bases: type) -> Any:
    return object.__new__(_generated_class(declared, *bases))
