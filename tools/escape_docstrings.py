"""A Griffe extension that keeps inner products such as <u, v> from being parsed as HTML tags."""

import re
from typing import Any, override

import griffe

CODE_OR_BRACKET_PATTERN = re.compile(r"(`[^`]+`)|<(?=\w)")


class EscapeAngleBrackets(griffe.Extension):
    """Escape each opening angle bracket that is outside a docstring's code spans."""

    @override
    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if docstring := obj.docstring:
            docstring.value = CODE_OR_BRACKET_PATTERN.sub(
                lambda match: match[1] or "&lt;", docstring.value
            )
