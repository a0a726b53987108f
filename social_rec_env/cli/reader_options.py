"""Passing a flag's KEY=VALUE options to a file reader."""

import inspect
import sys
from collections.abc import Callable
from pathlib import Path

from social_rec_env.bench.config.parameters import parse_assignments
lazy from social_rec_env.data import OptionNeeded


def read_with_options[T](reader: Callable[..., T], path: Path, flag: str, assignments: str) -> T:
    """Call `reader` with the KEY=VALUE options that were passed to `flag`."""
    options, multivalued_options = parse_assignments([assignments])
    valid_keys = inspect.getfullargspec(reader).kwonlyargs
    for key in (*multivalued_options, *options):
        if key not in valid_keys:
            raise ValueError(f"{flag} accepts the keys {', '.join(valid_keys)}, got {key!r}")
        if key in multivalued_options:
            raise ValueError(f"{flag} accepts one value for {key}, got {multivalued_options[key]}")
    print(f"Reading {path}", file=sys.stderr)
    try:
        return reader(path, **options)
    except OptionNeeded as error:
        raise ValueError(f"{error} in {flag}") from None
