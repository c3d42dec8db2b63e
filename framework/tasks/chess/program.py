"""Another program in a match, which speaks the Universal Chess Interface."""

import re

import numpy as np

from forward_models.chess.notation import uci_name
from forward_models.games.base import BatchedGame
from framework.acting.search.arena import Turn
from framework.errors import OpponentFailed, UsageError, suggestion
from framework.tasks.games.matches.sides import Program

# As in cutechess-cli, and in quotes if it has a space.
_SETTING = re.compile(r"""\s(?:"option\.([^"=]+)=([^"]*)"|'option\.([^'=]+)=([^']*)'|option\.([^\s=]+)=(\S*))""")
_OFFER = re.compile(r"option\s+name\s+(.+?)\s+type\s+(\w+)(.*)")
_GTP_ANSWERS = ("?", "=")


class UciProgram(Program):
    def __init__(self, command: str, timeout: float, seconds: float) -> None:
        super().__init__(_SETTING.sub("", command), timeout)
        self._seconds, self._is_ready = seconds, False
        pairs = (
            found.group(found.lastindex - 1, found.lastindex) for found in _SETTING.finditer(command) if found.lastindex
        )
        self._settings = {name: " ".join(value.split()) for name, value in pairs}

    def _introduce(self) -> None:
        offers = {}
        for line in self.process.answer("uci"):
            if line == "uciok":
                break
            if line.startswith(_GTP_ANSWERS) and "command" in line:
                raise OpponentFailed(f"{self.name} does not speak UCI: it answered `uci` with {line[:80]!r}")
            if line.startswith("id name "):
                self.process.name = line.removeprefix("id name ").strip()
            if offer := _OFFER.fullmatch(line):
                offers[offer[1].lower()] = offer
        settings = {name.lower(): value for name, value in self._settings.items()}
        if "uci_elo" in settings and "uci_limitstrength" in offers:  # without it, the engine plays at full strength
            settings.setdefault("uci_limitstrength", "true")
        for name, value in settings.items():
            if name not in offers:
                names = [offer[1] for offer in offers.values()]
                raise UsageError(f"{self.name} has no option {name!r}{suggestion(name, names) or f', only {names}'}")
            self.process.tell(f"setoption name {offers[name][1]} value {self._checked(offers[name], value)}")
        if self._settings:
            self.process.name += f" ({', '.join(f'{name}={value}' for name, value in self._settings.items())})"

    def _checked(self, offer: re.Match[str], value: str) -> str:
        """Engines pass over a value that they do not take, without a word."""
        name, kind, rest = offer.groups()
        if kind == "check" and value.lower() not in ("true", "false"):
            raise UsageError(f"the option {name} of {self.name} is true or false, not {value!r}")
        bounds = re.search(r"min\s+(-?\d+)\s+max\s+(-?\d+)", rest) if kind == "spin" else None
        if bounds and not (re.fullmatch(r"-?\d{1,18}", value) and int(bounds[1]) <= int(value) <= int(bounds[2])):
            raise UsageError(f"the option {name} of {self.name} goes from {bounds[1]} to {bounds[2]}, so not {value!r}")
        return value.lower() if kind == "check" else value

    def begin(self, game: BatchedGame) -> None:
        if not self._is_ready:
            self._introduce()
            self._is_ready = True
        self._states, self._names = game.initial(1), list[str]()
        self.process.tell("ucinewgame")
        next(line for line in self.process.answer("isready") if line == "readyok")

    def __call__(self, turn: Turn) -> np.ndarray:
        for action in turn.moves[0][len(self._names) :]:
            self._names.append(uci_name(self._states[0], action))
            self._states = turn.game.step(self._states, np.array([action]))
        self.process.tell(" ".join(["position startpos", *(["moves", *self._names] if self._names else [])]))
        lines = self.process.answer(f"go movetime {max(round(1000 * self._seconds), 1)}", self._seconds)
        words = next(words for words in map(str.split, lines) if words[:1] == ["bestmove"])
        move = "".join(words[1:2])
        if (found := turn.game.action_named(turn.states, move, turn.game.choices(turn.states).actions)) is None:
            raise OpponentFailed(f"{self.name} played {move!r}, which is not a legal move")
        return np.array([found])
