"""Scans SGF text for the main line of each game, in time linear in the text.

The SGF libraries either refuse many real files or recurse on deep ones and see only a collection's first game.
"""

import re
from collections.abc import Iterator

Node = dict[str, list[str]]
RUN = ";"  # the key of a node that stands for a run of bare moves, such as "B[pd]"
MAX_DEPTH = 20_000  # some servers open a variation for every move
MAX_TOKENS = 1_000_000  # brackets, nodes and values in one game, variations included


class Unusable(Exception):
    """A game that is left out. The arguments are the reason, and perhaps a detail."""


# Many Japanese and Chinese characters end in the byte of a backslash. Editors do not escape it, and where one is left
# over it would hide the "]" and swallow the next move.
_STRAY_BACKSLASH = r"(?<![\0-\x7f])\\(?=\][\s;()]*+(?:[A-Z]++\[|\Z))"
# Servers also cut names in the middle of a character, whose stump can then absorb the "]".
_LOST_BRACKET = r"(?<![\0-\x7f])(?=[\s;()]*+[A-Z]{1,2}\[[^\[\]\\]*+\])"
_ASCII, _NOT_ASCII = r"[\0-\[^-\x7f]++", r"[^\0-\x7f]++"  # the first without "\" and "]"
_PIECE = rf"(?!{_LOST_BRACKET})(?:{_ASCII}|{_NOT_ASCII}|{_STRAY_BACKSLASH}|\\.)"
# `*+` after a group matches wrongly before Python 3.11.5. Two atomic groups do its work, also in little memory.
_VALUE = rf"\[((?>(?>(?:{_PIECE}){{1,1000}})*))(?:\]|{_LOST_BRACKET})"
_MOVE = re.compile(r"[BW]\[[a-z]{0,2}\]")
# Most of a record is bare moves, which are several times quicker to take in runs.
_RUN = rf"((?:;{_MOVE.pattern}\s*+(?=[;()])){{1,1000}})"
# Some editors leave out the first node's ";".
_GAME_START = re.compile(r"\(\s*+(?=;\s*+(?:[;()]|[A-Za-z]++\s*+\[)|[A-Z]++\s*+\[)")
# Only a game's first node has these properties.
_ROOT = re.compile(r"\(\s*+;(?:\s*+[A-Za-z]*+\[[^\[\]]*+\]){0,30}?\s*+(?:GM|FF|SZ)\[")
# A run; punctuation; a value, with the property's name if it is the first; or a value that never closes.
_TOKEN = re.compile(rf"{_RUN}|([();])|(?:(?<![A-Za-z])([A-Za-z]++)\s*+)?{_VALUE}|(\[)", re.DOTALL)
_LOWER_CASE = re.compile("[a-z]")
_ESCAPE = re.compile(r"\\(?:\r\n|\n\r|[\r\n])|\\(.)", re.DOTALL)


def main_lines(text: str) -> Iterator[list[Node] | Unusable]:
    """The nodes of each game's main line."""
    position = 0
    while start := _GAME_START.search(text, position):
        nodes, position = _scan(text, start.end())
        yield nodes


def _scan(text: str, position: int) -> tuple[list[Node] | Unusable, int]:
    # The main line takes the first branch everywhere, so it is all that comes before the first ")".
    nodes: list[Node] = [{}]
    values: list[str] = []
    depth, size, complete, played, end = 1, 0, False, False, len(text)
    for token in _TOKEN.finditer(text, position):
        run, mark, name, value, unclosed = token.groups()
        size += run.count(";") if run else 1
        if unclosed:
            break
        if depth > MAX_DEPTH or size > MAX_TOKENS:
            following = _ROOT.search(text, token.start())
            return Unusable(
                "nested too deeply" if depth > MAX_DEPTH else "too long"
            ), following.start() if following else end
        if mark == "(":
            if (played or complete) and _ROOT.match(text, token.start()):  # files joined, the first without its end
                end = token.start()
                break
            depth += 1
        elif mark == ")":
            depth, complete = depth - 1, True
            if depth == 0:
                return nodes, token.end()
        elif complete:
            continue
        elif run:
            nodes.append({RUN: _MOVE.findall(run)})
            played = True
        elif mark:
            nodes.append({})
        else:
            if name:  # old files write SiZe for SZ
                name = name if name.isupper() else _LOWER_CASE.sub("", name) or name.upper()
                values, played = nodes[-1].setdefault(name, []), played or name in ("B", "W")
            values.append(value)
    return nodes if complete else Unusable("cut short"), end


def plain_text(value: str) -> str:
    """A value without SGF's escapes and line breaks."""
    return " ".join((_ESCAPE.sub(r"\1", value) if "\\" in value else value).split())
