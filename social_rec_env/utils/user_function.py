"""A user's function as an env keyword: loading it, calling it and validating its results."""

import functools
import sys
from collections.abc import Callable
from typing import Any, override

import numpy as np

from social_rec_env.utils.arrays import Array, make_read_only
from social_rec_env.utils.loading import (
    format_user_location,
    is_user_code,
    load_target,
    resolve_target,
)
from social_rec_env.utils.validation import validate_finite_array

type FunctionLike = str | Callable[..., Any]
"""A callable, a class of callables, or the "module:name" or "file.py:name" of one."""

FUNCTION_KEYWORDS = ("dynamics", "rating_function")
"""The env's keywords that take a `FunctionLike`."""


class UserFunctionError(ValueError):
    """A user's function raised an exception, or returned an invalid array."""

    def add_step(self, steps: int | Array) -> None:
        """Prefix the message with the env's step, or with the steps of a vector env's envs."""
        self.args = (f"at step {' or '.join(map(str, np.unique(steps)))}, {self}",)


class UserFunction:
    """A user's function, whose errors name it.

    Args:
        keyword: The env keyword that it was passed as.
        source: The function. A class is instantiated without arguments.

    Attributes:
        function: The callable.
        label: "keyword=name", for messages.

    Raises:
        ValueError: `source` cannot be loaded, or is not callable.
    """

    def __init__(self, keyword: str, source: FunctionLike) -> None:
        self._keyword = keyword
        self._source = resolve_target(source) if isinstance(source, str) else source
        function = load_target(source) if isinstance(source, str) else source
        self.label = f"{keyword}={source if isinstance(source, str) else _get_name(function)}"
        self.function: Any = self.call(function) if isinstance(function, type) else function
        if not callable(self.function):
            raise ValueError(f"{self.label} must be callable, got {type(self.function).__name__}")

    @override
    def __reduce__(self) -> tuple[Any, ...]:
        # The constructor runs before the state is unpickled, and makes a named file importable.
        return type(self), (self._keyword, self._source), vars(self)

    def call(self, function: Callable[..., Any], *arguments: object) -> Any:
        """Call `function`, which is the user's or one of its methods.

        Returns:
            Its result.

        Raises:
            UserFunctionError: It raised an exception, for example by writing to an argument.
        """
        try:
            return function(*arguments)
        except Exception as error:
            message = f"{self.label} raised {type(error).__name__}: {error}"
            message += format_user_location(error)
            if "read-only" in str(error):
                message += "; it must not modify its arguments, so copy them first"
            raise UserFunctionError(message) from error

    def compute_array(self, shape: tuple[int, ...], bound: float, *arguments: object) -> Array:
        """Call the function, and validate its result.

        Args:
            shape: The expected shape.
            bound: The maximum absolute value of an entry.
            *arguments: The function's arguments.

        Returns:
            A read-only float64 copy of the result.

        Raises:
            UserFunctionError: The function raised an exception, or its result is invalid.
        """
        result, name = self.call(self.function, *arguments), f"the result of {self.label}"
        if result is None:
            raise UserFunctionError(f"{name} must be an array of shape {shape}, got None")
        try:
            array = validate_finite_array(name, result)
        except ValueError as error:
            raise UserFunctionError(str(error)) from None
        if array.shape != shape:
            raise UserFunctionError(f"{name} must have shape {shape}, got {array.shape}")
        if (magnitude := max(array.max(), -array.min())) > bound:
            raise UserFunctionError(
                f"{name} must have absolute values of at most {bound:.3g}, got {magnitude:.3g}"
            )
        return array


def is_user_function(value: object) -> bool:
    """Return whether a keyword's value is a callable or names one, and is not a built-in name."""
    return callable(value) or (isinstance(value, str) and (":" in value or value.endswith(".py")))


def get_function_target(keyword: str, function: object) -> str:
    """Return the "module:name" or "file.py:name" of `function`, or raise a `TypeError`."""
    module_name, name = getattr(function, "__module__", ""), getattr(function, "__name__", "")
    module = sys.modules.get(module_name)
    if module_name == "__main__" or getattr(module, name, None) is not function:
        raise TypeError(
            f"{keyword}={_get_name(function)} has no JSON form; define it at the top level of a "
            "module other than the running script, and pass 'module:name' or 'file.py:name'"
        )
    file = getattr(module, "__file__", None)
    # A script's neighbor may not be importable from another directory.
    is_loose_file = (
        file and not getattr(module, "__package__", "") and is_user_code(module_name, file)
    )
    return f"{file if is_loose_file else module_name}:{name}"


def make_read_only_view(array: Array) -> Array:
    """Return a read-only view of `array`, which itself keeps its `writeable` flag."""
    return make_read_only(array.view())


def _get_name(function: object) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    return getattr(function, "__name__", type(function).__name__)
