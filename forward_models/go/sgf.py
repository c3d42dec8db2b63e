"""Scans SGF text for the main line of each game, in time linear in the text.

The SGF libraries either refuse many real files or recurse on deep ones and see only a collection's first game.
"""

import re
from collections.abc import Iterator

from forward_models.protocol import Unusable

Node = dict[str, list[str]]
RUN = ";"  # the key of a node that stands for a run of bare moves, such as "B[pd]"
MAX_DEPTH = 20_000  # some servers open a variation for every move
MAX_TOKENS = 1_000_000  # brackets, nodes and values in one game, variations included


_PROPERTY_FOLLOWS = r"[\s;()]*+[A-Z]{1,2}\[[^\[\]\\]*+\]"
# Not all editors escape a backslash, in whose byte many Japanese and Chinese characters end. It would hide the "]" and
# swallow the next move.
_STRAY_BACKSLASH = rf"\\(?=\](?:{_PROPERTY_FOLLOWS}|[\s)]*+\Z))"
# Servers also cut names in the middle of a character, whose stump can then absorb the "]".
_LOST_BRACKET = rf"(?<![\0-\x7f])(?={_PROPERTY_FOLLOWS})"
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
_ROOT = re.compile(r"\(\s*+;(?:\s*+[A-Za-z]*+\[[^\[\]]*+\]){0,30}?\s*+(GM|FF|SZ)\[")
# A run; punctuation; a value, with the property's name if it is the first; or a value that never closes.
_TOKEN = re.compile(rf"{_RUN}|([();])|(?:(?<![A-Za-z0-9_])\d*+([A-Za-z0-9_]++)\s*+)?{_VALUE}|(\[)", re.DOTALL)
_STRANDED_MOVE = re.compile(r";\s*+[BW]\s*+\[")
_POINT = re.compile(r"\s*+(?:[A-Za-z]\w{0,2}|pass)?\s*+")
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
            return _give_up("nested too deeply" if depth > MAX_DEPTH else "too long", text, token.start())
        if value and "(" in value and (joined := _game_within(text, *token.span(4))):
            end = joined.start()
            break
        if mark == "(":
            root = _ROOT.match(text, token.start())
            if root and (played or complete or any(root[1] in node for node in nodes[:2])):
                end = token.start()  # files joined, the first without its end
                break
            depth += 1
        elif mark == ")":
            if not complete and _strands_moves(text, token.end()):
                return _give_up("unbalanced brackets", text, token.end())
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
            if name:
                name = name if name.isupper() else _short_name(name, value)
                values, played = nodes[-1].setdefault(name, []), played or name in ("B", "W")
            values.append(value)
    return nodes if complete else Unusable("cut short"), end


def _give_up(reason: str, text: str, position: int) -> tuple[Unusable, int]:
    following = _ROOT.search(text, position)
    return Unusable(reason), following.start() if following else len(text)


def _game_within(text: str, start: int, end: int) -> re.Match[str] | None:
    """A value that was cut off ends at the first "]" of the file that was joined to it."""
    opening = text.rfind("(", start, end)
    return _ROOT.match(text, opening) if text.find("]", opening, end) < 0 else None


def _strands_moves(text: str, position: int) -> bool:
    """Whether moves follow the ")" before `position`, as after a smiley in a comment that an unescaped "]" ended."""
    following = _GAME_START.search(text, position)
    return bool(_STRANDED_MOVE.search(text, position, following.start() if following else len(text)))


def _short_name(name: str, value: str) -> str:
    """Old files write SiZe for SZ and Black for B, but Website is no move."""
    short = _LOWER_CASE.sub("", name) or name.upper()
    return name if short in ("B", "W") and len(name) > 1 and not _POINT.fullmatch(value) else short


def unescaped(value: str) -> str:
    return "\n".join(_ESCAPE.sub(r"\1", value).strip().splitlines())


def plain_text(value: str) -> str:
    """A value without SGF's escapes and line breaks."""
    return " ".join((_ESCAPE.sub(r"\1", value) if "\\" in value else value).split())
