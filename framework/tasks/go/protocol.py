"""The framing of the Go Text Protocol (Farnebäck 2002). It imports quickly, so that `name` need not wait."""

import re
from collections.abc import Callable, Iterable, Iterator
from importlib.metadata import version
from typing import TextIO

from framework.tasks.games.connection import Input

Answer = str | Iterator[str] | None  # an iterator's lines are sent as they come
Handler = Callable[[str, list[str]], Answer]
_IGNORED = re.compile(r"[\x00-\x08\x0a-\x1f\x7f\ufeff]|#.*", re.DOTALL)
_ABOUT = ("protocol_version", "name", "version", "known_command", "list_commands")
NAMES = [
    *_ABOUT,
    *("quit", "boardsize", "clear_board", "komi", "fixed_handicap", "place_free_handicap", "set_free_handicap"),
    *("play", "reg_genmove", "genmove", "undo", "time_settings", "time_left", "final_score", "final_status_list"),
    *("loadsgf", "showboard", "stop", "kgs-time_settings", "kgs-rules", "kgs-genmove_cleanup"),
    *("kata-get-rules", "kata-set-rules", "lz-analyze", "lz-genmove_analyze", "kata-analyze", "kata-genmove_analyze"),
]


def _about(name: str, arguments: list[str]) -> str:
    if len(arguments) != (name == "known_command"):
        raise ValueError("syntax error")
    if arguments:
        return "true" if arguments[0] in NAMES else "false"
    fixed = {"protocol_version": "2", "name": "Moyo", "list_commands": "\n".join(NAMES)}
    # Lizzie reads the first word as a version of Leela Zero, and shows an error below 0.15.
    return fixed.get(name) or f"0.17 (Leela Zero's analysis), Moyo {version('moyo-rl')}"


def _parse(line: str) -> tuple[str, list[str]]:
    words = _IGNORED.sub("", line).split()
    return (words[0], words[1:]) if words and re.fullmatch("[0-9]+", words[0]) else ("", words)


class Connection:
    """Commands about the program itself are answered at once, until the first other one comes."""

    def __init__(self, lines: Iterable[str], out: TextIO) -> None:
        self._out = out
        self.input = Input(lines, self._answer_early, lambda line: _parse(line)[1] == ["quit"])

    def _answer_early(self, line: str) -> bool:
        words = _parse(line)[1]
        if is_about_us := not words or words[0] in _ABOUT:
            self._answer(line, _about)
        return is_about_us

    def serve(self, handler: Handler) -> None:
        for line in self.input:
            self._answer(line, handler)

    def _answer(self, line: str, handler: Handler) -> None:
        number, words = _parse(line)
        if not (number or words):
            return
        name, *arguments = words or [""]
        try:
            if name not in NAMES:
                raise ValueError("unknown command")
            answer = (_about if name in _ABOUT else handler)(name, arguments)
        except ValueError as error:
            print(f"?{number} {' '.join(str(error).split())}", end="\n\n", file=self._out, flush=True)
            return
        if isinstance(answer, Iterator):
            print(f"={number}", file=self._out, flush=True)
            for text in answer:
                print(text, file=self._out, flush=True)
            print(file=self._out, flush=True)
        else:
            print(f"={number} {answer or ''}", end="\n\n", file=self._out, flush=True)
