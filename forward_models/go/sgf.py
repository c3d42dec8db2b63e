"""Scans SGF text for the main line of each game.

The SGF libraries either refuse many real files or recurse on deep ones and see only a collection's first game.
"""

import re
from collections.abc import Iterator

Node = dict[str, list[str]]

# Many Japanese and Chinese characters end in the byte of a backslash. Editors do not escape it, and where one is left
# over it would hide the "]" and swallow the next move.
_STRAY_BACKSLASH = r"(?<![\0-\x7f])\\(?=\][\s;()]*(?:[A-Z]+\[|\Z))"
# Servers also cut names in the middle of a character, whose stump can then absorb the "]".
_LOST_BRACKET = r"(?<![\0-\x7f])(?=[\s;()]*[A-Z]{1,2}\[[^\]\\]*\])"
_ASCII, _NOT_ASCII = r"[\0-\[^-\x7f]++", r"[^\0-\x7f]++"  # the first without "\" and "]"
_VALUE = rf"\[((?:(?!{_LOST_BRACKET})(?:{_ASCII}|{_NOT_ASCII}|{_STRAY_BACKSLASH}|\\.))*+)(?:\]|{_LOST_BRACKET})"
# Some editors leave out the first node's ";".
_GAME_START = re.compile(r"\(\s*(?=;\s*(?:[;()]|[A-Za-z]+\s*\[)|[A-Z]+\s*\[)")
# Punctuation; a value, with the property's name if it is the first; or a value that never closes.
_TOKEN = re.compile(rf"([();])|(?<![A-Za-z])([A-Za-z]*+)\s*+{_VALUE}|(\[)", re.DOTALL)
_LOWER_CASE = re.compile("[a-z]")
_ESCAPE = re.compile(r"\\(?:\r\n|\n\r|[\r\n])|\\(.)", re.DOTALL)


def main_lines(text: str) -> Iterator[list[Node] | None]:
    """The nodes of each game's main line, or None for one that the text cuts short."""
    position = 0
    while start := _GAME_START.search(text, position):
        nodes, position = _scan(text, start.end())
        yield nodes


def _scan(text: str, position: int) -> tuple[list[Node] | None, int]:
    # The main line takes the first branch everywhere, so it is all that comes before the first ")".
    nodes: list[Node] = [{}]
    values: list[str] = []
    depth, complete = 1, False
    for token in _TOKEN.finditer(text, position):
        mark, name, value, unclosed = token.groups()
        if unclosed:
            break
        if mark == "(":
            depth += 1
        elif mark == ")":
            depth, complete = depth - 1, True
            if depth == 0:
                return nodes, token.end()
        elif complete:
            continue
        elif mark:
            nodes.append({})
        else:
            if name:  # old files write SiZe for SZ
                values = nodes[-1].setdefault(name if name.isupper() else _LOWER_CASE.sub("", name) or name.upper(), [])
            values.append(value)
    return nodes if complete else None, len(text)


def plain_text(value: str) -> str:
    """A value without SGF's escapes and line breaks."""
    return " ".join(_ESCAPE.sub(r"\1", value).split())
