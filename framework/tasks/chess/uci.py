"""The commands of the Universal Chess Interface."""

import itertools
import math
import re
import time
from collections.abc import Generator
from contextlib import closing

import numpy as np

from forward_models.chess import HIGHEST_RATING, notation, rules
from forward_models.chess.game import Chess
from forward_models.protocol import ForwardModelError, Unusable
from framework.acting.search.anytime import Line
from framework.errors import UsageError
from framework.tasks.chess.protocol import OVERHEAD, Connection, words_of
from framework.tasks.games.clock import Clock
from framework.tasks.games.engine import Engine
from framework.tasks.games.thinking import Budget, Root

GAME_LENGTH, OPENING = 55, 3  # moves of one side
REPORT_SECONDS = 0.5
VISITS_OF_DEPTH = 2.0  # to the power of a depth. The search has no such limit, so `go depth` gives it a size
DEEPEST = 14
LIMITS = ("wtime", "btime", "winc", "binc", "movestogo", "depth", "nodes", "mate", "movetime")
_SWITCHES = ("ponder", "infinite", "searchmoves")


class Request:
    """The arguments of `go`."""

    def __init__(self, words: list[str]) -> None:
        self.ponders, self.is_infinite = "ponder" in words, "infinite" in words
        self.limits: dict[str, float] = {}
        for name, value in itertools.pairwise(words):
            if name in LIMITS and re.fullmatch(r"-?\d{1,15}(\.\d+)?", value):
                self.limits[name] = max(float(value), 0.0)  # a GUI may let a clock run below zero
        rest = words[words.index("searchmoves") + 1 :] if "searchmoves" in words else []
        self.moves = rest[: next((place for place, word in enumerate(rest) if word in LIMITS + _SWITCHES), len(rest))]


class Session:
    def __init__(self, engine: Engine, connection: Connection) -> None:
        if not isinstance(engine.player.game, Chess):
            raise UsageError(f"{engine.player.name} is not a network for chess")
        self._engine, self._player, self._game = engine, engine.player, engine.player.game
        self._connection, self._say, self._overhead = connection, connection.say, OVERHEAD / 1000
        self._position(["startpos"])

    def warm_up(self) -> None:
        for words in (["startpos"], ["startpos", "moves", "e2e4"]):
            self._position(words)
            assert self._states is not None
            self._uci_names(self._states, [self._engine.rehearse(self._root(self._states, []))])
        self._new_game()

    def serve(self) -> None:
        for line in self._connection.input:
            name, *words = words_of(line) or [""]
            if name == "quit":
                return
            if name == "uci":
                self._connection.introduce()
            elif name == "isready":
                self._say("readyok")
            elif name == "ucinewgame":
                self._new_game()
            elif name == "setoption":
                self._set_option(" ".join(words))
            elif name == "position":
                self._position(words)
            elif name == "go":
                self._go(Request(words))

    def _new_game(self) -> None:
        self._player.forget()
        self._position(["startpos"])

    def _set_option(self, text: str) -> None:
        name, _, value = text.lower().removeprefix("name ").partition(" value ")
        number = int(value) if re.fullmatch("[0-9]{1,5}", value) else None
        if name == "rating" and number is not None and number <= HIGHEST_RATING:
            if number and not self._player.knows_ranks:
                self._say("info string this network was trained without --userank, so Rating has no effect")
            else:
                self._player.rank = number or None
                self._player.forget()
        elif name == "sample" and value in ("true", "false"):
            self._player.style.sample = value == "true"
        elif name == "move overhead" and number is not None:
            self._overhead = number / 1000
        elif name != "ponder":
            self._say(f"info string no such option or value: {text[:100]!a}")

    def _position(self, words: list[str]) -> None:
        """After a bad one there is none: a move for an earlier position could be legal by chance."""
        end = words.index("moves") if "moves" in words else len(words)
        self._states: np.ndarray | None = None
        try:
            if words[:1] not in (["startpos"], ["fen"]):
                raise Unusable("it needs startpos or fen")
            states, self._origin = self._game.set_up(" ".join(words[1:end]) if words[0] == "fen" else notation.START)
            self._moves: list[int] = []
            for name in words[end + 1 :]:
                if (action := self._game.action_named(states, name, [])) is None:
                    raise Unusable(f"{name[:20]} is not a legal move")
                self._moves.append(action)
                states = self._game.step(states, np.array([action]))
            self._states = states
        except (Unusable, ForwardModelError) as error:
            self._say(f"info string bad position: {str(error)!a}")

    def _root(self, states: np.ndarray, wanted: list[str]) -> Root:
        mask = self._game.look(states).legal[0]
        named = [action for name in wanted if (action := self._game.action_named(states, name, [])) is not None]
        if named:
            mask &= np.isin(np.arange(len(mask)), named)
        return Root(self._game, self._player.as_seen(states), mask, self._origin, self._moves)

    def _budget(self, state: np.ndarray, limits: dict[str, float]) -> Budget | None:
        side, allowed = "w" if state[rules.SIDE] == rules.WHITE else "b", []
        if f"{side}time" in limits:
            main, increment = (limits.get(side + name, 0) / 1000 for name in ("time", "inc"))
            clock = Clock(main, increment=increment, lag=self._overhead)
            allowed.append(
                clock.allowance(GAME_LENGTH - int(state[rules.MOVE_NUMBER]), int(limits.get("movestogo", 0)))
            )
        if "movetime" in limits:
            allowed.append(max(limits["movetime"] / 1000 - self._overhead, limits["movetime"] / 4000))
        depth = limits.get("depth", 2 * limits["mate"] + 6 if "mate" in limits else None)
        nodes = min(
            limits.get("nodes", math.inf), math.inf if depth is None else VISITS_OF_DEPTH ** min(depth, DEEPEST)
        )
        budget = self._engine.budget(min(allowed, default=None if nodes == math.inf else math.inf))
        if budget is None or nodes <= 1:  # one node is the network alone, as Lc0 and Maia take it
            return None
        return budget._replace(simulations=min(budget.simulations, nodes))

    def _go(self, request: Request) -> None:
        began, states = time.monotonic(), self._states
        root = self._root(states, request.moves) if states is not None else None
        waits = request.ponders or request.is_infinite
        if root is None or not root.mask.any():
            if waits:
                self._wait()
            self._say("bestmove 0000")
            return
        if waits:
            searches = self._player.can_search and (request.is_infinite or self._engine.budget(None) is not None)
            steps = self._player.thinker(root.game).think(root, Budget()) if searches else None
            word = self._think(root, steps, began, "ponderhit") if steps else None
            if (word or self._wait()) != "ponderhit" or request.is_infinite:
                self._answer(root, None, searches, began)
                return
            began = time.monotonic()  # only now does its clock run
        budget, chosen = self._budget(root.states[0], request.limits), list[int]()
        is_opening = not self._origin and len(self._moves) < 2 * OPENING and "nodes" not in request.limits

        def generate() -> Generator[None, None, None]:
            chosen.append((yield from self._engine.generate(root, budget, is_opening, began)))

        self._think(root, generate(), began)
        self._answer(root, next(iter(chosen), None), budget is not None, began)

    def _interruption(self, *also: str) -> str | None:
        """It answers what may be asked during a search. Another command stays in the input, and ends the search."""
        source = self._connection.input
        while source.has_more():
            name = "quit" if (line := source.peek()) is None else "".join(words_of(line)[:1])
            if name in ("stop", *also):
                next(source)
                return name
            if name not in ("", "isready", "debug", "ponderhit"):
                return name
            next(source)
            if name == "isready":
                self._say("readyok")
        return None

    def _wait(self) -> str:
        """A GUI takes a move that comes before its `stop` for an answer to the next position."""
        while (word := self._interruption("ponderhit")) is None:
            self._connection.input.has_more(None)
        return word

    def _think(self, root: Root, steps: Generator[None, None, None], began: float, *also: str) -> str | None:
        """The command that has ended it early, if one has. With a limit, only `stop` and `quit` do."""
        due = time.monotonic() + REPORT_SECONDS
        with closing(steps):
            for _ in steps:
                word = self._interruption(*also)
                if word and (also or word == "stop" or (word == "quit" and self._connection.input.peek())):
                    return word
                if time.monotonic() >= due:
                    self._report(root, self._player.thinker(root.game).search.lines()[0], began)
                    due = time.monotonic() + REPORT_SECONDS
        if also:
            self._report(root, self._player.thinker(root.game).search.lines()[0], began)
        return None

    def _answer(self, root: Root, action: int | None, has_searched: bool, began: float) -> None:
        if has_searched:
            lines = self._player.thinker(root.game).search.lines()
            line = next(line for line in lines if action in (None, line.moves[0]))
        else:
            found = self._player.search(root.game, root.states, root.mask[None], 0)[0]
            line = Line([int(found.action[0]) if action is None else action], 0, 0.0, float(found.value[0]), {}, 0)
        self._report(root, line, began)
        move, *reply = self._uci_names(root.states, line.moves[:2])
        self._say(" ".join(["bestmove", move, *(["ponder", *reply] if reply else [])]))

    def _report(self, root: Root, line: Line, began: float) -> None:
        nodes = self._player.thinker(root.game).search.visits if line.visits else 1
        score = f" score {_score(line)}" if self._player.has_value else ""
        spent = round(1000 * (time.monotonic() - began))
        moves = " ".join(self._uci_names(root.states, line.moves))
        self._say(f"info depth {len(line.moves)} nodes {nodes} time {spent}{score} pv {moves}")

    def _uci_names(self, states: np.ndarray, actions: list[int]) -> list[str]:
        names = []
        for action in actions:
            names.append(notation.uci_name(states[0], action))
            states = self._game.step(states, np.array([action]))
        return names


def _score(line: Line) -> str:
    """Centipawns are Elo's scale for the expected score, so 100 stands for 64%."""
    if line.proof and line.q:
        return f"mate {(line.proof + 1) // 2 if line.q > 0 else -(line.proof // 2)}"
    value = min(max(line.q, -0.999), 0.999)
    return f"cp {round(400 * math.log10((1 + value) / (1 - value)))}"
