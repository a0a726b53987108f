"""Comment lines: those that start with # or %, and Markdown code fences."""

import re
from collections.abc import Sequence

from social_rec_env.data.tabular.errors import OptionNeeded
from social_rec_env.data.tabular.layout import has_standard_names, split_line
from social_rec_env.data.tabular.roles import Role

_COMMENT = r"(?m)^[ \t]*(?P<comment>(?:[#%]|```).*)"
_QUOTED_CELL = r'(?<![^\s,;|])"(?:[^"]|"")*+"'


def strip_comments(text: str, quotes: bool | None) -> tuple[str, dict[int, str]]:
    """Replace each comment line with an empty line, which preserves the line numbers.

    Args:
        text: The file's text.
        quotes: The reader's option. Unless it is False, a quoted cell contains no comment.

    Returns:
        The remaining text, and the comments by 1-based line number.
    """
    last_marker_offset = max(text.rfind("#"), text.rfind("%"), text.rfind("`"))
    if last_marker_offset < 0:
        return text, {}
    has_quotes = quotes is not False and text.find('"', 0, last_marker_offset) >= 0
    pattern = re.compile(f"{_COMMENT}|{_QUOTED_CELL}" if has_quotes else _COMMENT)
    # Comments are usually at the top, and scanning the rest of a large file takes seconds.
    end_offset = text.find("\n", last_marker_offset + 1)
    if has_quotes or end_offset < 0:
        end_offset = len(text)
    comments: dict[int, str] = {}
    segments: list[str] = []
    offset, line_number = 0, 1
    for match in pattern.finditer(text, 0, end_offset):
        if match["comment"]:
            segments.append(text[offset : match.start()])
            line_number += segments[-1].count("\n")
            comments[line_number], offset = match["comment"], match.end()
    return "".join([*segments, text[offset:]]), comments


def parse_comment_header(
    comment: str, separator: str, column_count: int, roles: Sequence[Role]
) -> list[str] | None:
    """Return the column names if `comment` is a header, as NumPy and SNAP write, else None."""
    for header_separator in (separator, ",", " "):
        names = split_line(comment.lstrip("#% \t"), header_separator)
        if len(names) == column_count and has_standard_names(names, roles):
            return names
    return None


def validate_comments(
    origin: str, comments: dict[int, str], separator: str, column_count: int
) -> None:
    """Raise `OptionNeeded` if a comment could be a row whose first id starts with # or %."""
    for line_number, comment in comments.items():
        if (
            re.match(r"[#%][^\s#%]", comment)
            and len(split_line(comment, separator)) == column_count
        ):
            raise OptionNeeded(
                f"{origin}, line {line_number}: {comment[:40]!r} could be a comment or a row; "
                "pass comments=True to skip such lines, or comments=False to read them",
                "comments",
            )
