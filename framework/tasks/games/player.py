"""A checkpoint as the player of a game."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from forward_models.games.base import BatchedGame, Positions
from forward_models.games.make import as_game
from forward_models.protocol import ForwardModelError
from forward_models.records.move_lists import rating_of_flag
from forward_models.records.record import Moves
from framework.acting.search.anytime import AnytimeSearch, Line
from framework.acting.search.arena import Turn, best_search
from framework.acting.search.network import Network
from framework.acting.search.policy import Findings, Search
from framework.acting.search.puct import variation
from framework.agent import Agent
from framework.config.defaults import Data, Values
from framework.config.flags import flags_of, settings_of
from framework.config.games import MAX_SIMULATIONS, GameInputOptions, GameOptions
from framework.config.options import Options, view
from framework.errors import UsageError
from framework.tasks.games.analysis import Analysis
from framework.tasks.games.options import StyleOptions
from framework.tasks.games.thinking import Budget, Root, Thinker
from framework.tasks.task import task_of

AT_ONCE, NODES_AT_ONCE = 256, 100_000  # positions in a batch, and nodes in all their trees
NO_STATE: Any = object()  # None may be a game's state


class Query(NamedTuple):
    game: BatchedGame
    states: np.ndarray  # one


class Player:
    """`game` is None for the checkpoint's own. `given` has the flags of StyleOptions, and those of the game's Kind."""

    extras: tuple[str, ...] = ()  # further outputs that an analysis has, None where the network lacks them
    how_to_get_a_value = ""

    def __init__(self, agent: Agent, name: str, game: Any, given: Values) -> None:
        self.agent, self.name, self.style = agent, name, settings_of(StyleOptions, given)
        self.random, self.has_value = np.random.default_rng(self.style.seed), "value" in agent.bundle.eval()
        self.knows_ranks = view(agent.opt, GameInputOptions).userank
        if self.style.rank and not self.knows_ranks:
            raise UsageError(f"--rank needs a network that was trained with --userank, and {name} was not")
        self.rank = self._rank_of(self.style.rank) if self.style.rank else None
        self.game = self._open(game, given)
        self.budget: Budget | None = None
        self.forget()

    def _open(self, game: Any, given: Values) -> BatchedGame:
        opt, actor = self.agent.opt, self.agent.actor
        rules = task_of(opt).game(opt) if game is None else as_game(game, view(opt, GameInputOptions).flat_cells)
        shape = actor.observation_shape if actor.observation_space is None else actor.observation_space.shape
        if shape not in (None, rules.observation_shape) or actor.codec.width not in (None, rules.num_actions):
            raise UsageError(
                f"{self.name} is not a player of {rules.name}: it takes observations of shape {shape}"
                f"{f' and has {actor.codec.width} actions' if actor.codec.width else ''}, "
                f"but the game has {rules.observation_shape} and {rules.num_actions} actions"
            )
        return rules

    def game_of_records(self, opt: Options) -> BatchedGame:
        """As it is in the run with these options, for which this player is the teacher."""
        return self.game

    def _rank_of(self, text: str) -> int:
        return rating_of_flag("--rank", text)

    @property
    def can_search(self) -> bool:
        return self.has_value and not self.network(self.game).obstacle_to_search(self.game)

    def require_search(self) -> None:
        if obstacle := self.network(self.game).obstacle_to_search(self.game):
            raise UsageError(obstacle)
        if not self.has_value:
            raise UsageError(
                f"search needs a value network, and {self.name} has none: use --simulations 0, "
                f"or train it with one{self.how_to_get_a_value}"
            )

    def limit(self, simulations: int | None, seconds: float | None = None) -> None:
        """Without either, it searches as it did in training."""
        if seconds and simulations == 0:
            raise UsageError("--seconds limits a search, which --simulations 0 turns off")
        if simulations is not None:
            simulations = flags_of([GameOptions])["simulations"].convert(simulations)
        elif seconds:
            simulations = MAX_SIMULATIONS
        elif task_of(self.agent.opt).data is Data.GAME and not self.style.sample:
            simulations = view(self.agent.opt, GameOptions).simulations
        if simulations:
            self.require_search()
        self.budget = Budget(simulations, seconds or np.inf) if simulations else None

    @property
    def thinks_long(self) -> bool:
        """Whether it plays one game at a time, and keeps its tree."""
        return self.budget is not None and self.budget.seconds < np.inf

    @property
    def temperature(self) -> float:
        """Of every move. Where something is hidden, a player that always made its first choice could be read."""
        if not (self.style.sample or self.game.hidden):
            return 0.0
        return 1.0 if self.style.T is None else self.style.T

    def forget(self) -> None:
        self._thinker: Thinker | None = None

    # The network.

    def next_logits(self, output: Tensor, game: BatchedGame) -> Tensor:
        return self.agent.actor.next_logits(output)

    def network(self, game: BatchedGame, bfloat16: bool | None = False) -> Network:
        bundle, next_logits = self.agent.bundle, partial(self.next_logits, game=game)
        return Network(bundle, self.agent.device, game.num_actions, next_logits, bfloat16, game.is_duel)

    def as_seen(self, states: np.ndarray) -> np.ndarray:
        """With the ranks that this player takes both sides to have."""
        if self.rank is None and self.knows_ranks:
            return states
        return self.game.with_ranks(states, np.full((len(states), 2), np.nan if self.rank is None else self.rank))

    def search(
        self, game: BatchedGame, states: np.ndarray, masks: np.ndarray | None, simulations: int
    ) -> tuple[Findings, Search]:
        search = best_search(game, self.network(game), simulations)
        outputs = [name for name in self.extras if name in self.agent.bundle]
        return search.search(states, game.look(states).played_on(), masks, outputs), search

    def _anytime_search(self, game: BatchedGame) -> AnytimeSearch:
        return AnytimeSearch(game, self.network(game, None))

    def thinker(self, game: BatchedGame) -> Thinker:
        if self._thinker is None or self._thinker.search.game is not game:
            self._thinker = Thinker(self._anytime_search(game))
        return self._thinker

    # Playing.

    def first_choice(self, root: Root, temperature: float) -> int:
        """Without a search."""
        found = self.search(root.game, root.states, root.mask[None], 0)[0]
        return _drawn(found.policy[0], temperature, self.random) if temperature else int(found.action[0])

    def among(self, lines: Sequence[Line], temperature: float, random: np.random.Generator | None = None) -> int:
        """By their visits, unless the best is a proven win."""
        if not temperature or (lines[0].proof and lines[0].q > 0):
            return lines[0].moves[0]
        return lines[_drawn(np.array([line.visits for line in lines]), temperature, random or self.random)].moves[0]

    def _in_a_match(self, turn: Turn) -> tuple[BatchedGame, np.ndarray]:
        """The game as this player sees it, and the moves that it chooses among."""
        return self.game, turn.seen.legal

    def choose(self, turn: Turn) -> np.ndarray:
        (game, masks), states = self._in_a_match(turn), self.as_seen(turn.states)
        budget, temperature = self.budget or Budget(0), self.temperature
        if self.thinks_long:
            deals = turn.numbers if game.has_chance else [None] * len(states)
            roots = [Root(game, states[[row]], masks[row], deals[row], moves) for row, moves in enumerate(turn.moves)]
            lines = [self.thinker(game).lines(root, budget) for root in roots]
            randoms = generators(self.style.seed or 0, turn)
            return np.array([self.among(each, temperature, next(randoms)) for each in lines])
        found = self.search(game, states, masks, int(budget.simulations))[0]
        if not temperature:
            return found.action
        randoms = generators(self.style.seed or 0, turn)
        return np.array([_drawn(policy, temperature, next(randoms)) for policy in found.policy])

    # From Python.

    def _position(self, moves: Iterable[int | str], state: Any) -> Query:
        moves = list(moves)
        if (self.game.has_chance and state is NO_STATE) or (self.game.moves_have_chance and moves):
            raise ForwardModelError(f"moves do not tell what chance has done in {self.game.name}: give only state=")
        start = self.game.initial(1) if state is NO_STATE else self.game.from_own_state(state)
        return Query(self.game, self.as_seen(self.game.after(moves, start)))

    def _checked_position(self, moves: Any, state: Any, number: int | None) -> Query:
        try:
            if state is NO_STATE and isinstance(moves, Moves) and moves.record is not None:
                recorded = moves.record.names if moves and isinstance(moves[0], str) else moves.record.moves
                shared = next(
                    (ply for ply, pair in enumerate(zip(moves, recorded, strict=False)) if pair[0] != pair[1]), None
                )
                shared = min(len(moves), len(recorded)) if shared is None else shared
                moves, state = list(moves)[shared:], moves.record.state(shared)
            position = self._position(moves.split() if isinstance(moves, str) else moves, state)
        except ForwardModelError as error:
            raise UsageError(str(error) if number is None else f"position {number}: {error}") from error
        return position

    def _positions(self, moves: Any, state: Any, states: Iterable[Any] | None) -> tuple[list[Query], bool]:
        """And whether several were asked for."""
        if states is not None:
            if state is not NO_STATE or len(moves):
                raise UsageError("states= cannot be given together with moves or with state=")
            return [self._checked_position((), each, number) for number, each in enumerate(states)], True
        moves = moves if isinstance(moves, Sequence | np.ndarray) else list(moves)
        if len(moves) and all(isinstance(each, list | tuple) or np.ndim(each) for each in moves):
            return [self._checked_position(each, state, number) for number, each in enumerate(moves)], True
        return [self._checked_position(moves, state, None)], False

    def observe(self, moves: Any = (), *, state: Any = NO_STATE, states: Iterable[Any] | None = None) -> np.ndarray:
        """Return the network's input for a position, or a batch for several. The arguments are those of `analyze`."""
        positions, are_several = self._positions(moves, state, states)
        seen = [game.look(each).obs[0] for game, each in positions]
        if len({obs.shape for obs in seen}) > 1:
            raise UsageError("these positions are on boards of different sizes, so they make no batch")
        if not are_several:
            return seen[0]
        return np.stack(seen) if seen else np.empty((0, *self.game.observation_shape), np.float32)

    def analyze(self, moves: Any = (), *, state: Any = NO_STATE, states: Iterable[Any] | None = None) -> Any:
        """Search the position that `moves` lead to, from the start or from `state`, and return an analysis.

        For a list of lists of moves, or for `states`, it returns a list, and the network judges them in batches.
        """
        positions, are_several = self._positions(moves, state, states)
        for number, (game, each) in enumerate(positions):
            if not (choices := game.choices(each)).actions:
                which = f"position {number}: " if are_several else ""
                raise UsageError(f"{which}this game is over, with the result {choices.result:g} for player 0")
        found: dict[int, Analysis] = {}
        for game, numbers in self._batches(positions):
            batch = np.concatenate([positions[number].states for number in numbers])
            found.update(zip(numbers, self.analyses(game, batch), strict=True))
        return [found[number] for number in range(len(positions))] if are_several else found[0]

    @property
    def _simulations(self) -> int:
        return int(self.budget.simulations) if self.budget else 0

    def _batches(self, positions: list[Query]) -> Iterator[tuple[BatchedGame, list[int]]]:
        alike: dict[tuple[BatchedGame, tuple[int, ...]], list[int]] = {}
        for number, (game, states) in enumerate(positions):
            alike.setdefault((game, states.shape), []).append(number)
        size = max(min(AT_ONCE, NODES_AT_ONCE // (self._simulations + 1)), 1)
        for (game, _), numbers in alike.items():
            yield from ((game, numbers[start : start + size]) for start in range(0, len(numbers), size))

    def analyses(self, game: BatchedGame, states: np.ndarray) -> Iterator[Analysis]:
        """Of a batch of the game's states, as this player sees them."""
        found, search = self.search(game, states, None, self._simulations)
        for row, policy in enumerate(found.policy):
            action = _drawn(policy, self.temperature, self.random) if self.temperature else int(found.action[row])
            analysis = Analysis(action, policy, float(found.value[row]), found.visits[row])
            analysis.name = game.action_name(states[[row]], action)
            analysis.variation = variation(search.trees, search.trees.edge_of(row, action))
            for name in self.extras:
                output = search.root_outputs[name][row] if name in search.root_outputs else None
                setattr(analysis, name, float(output) if output is not None and not output.ndim else output)
            yield analysis

    def opening_logits(self, game: BatchedGame, states: np.ndarray, seen: Positions) -> np.ndarray:
        """For `Openings`."""
        own, masks = self._in_a_match(Turn(game, states, seen, [], []))
        with np.errstate(divide="ignore"):
            return np.log(self.search(own, self.as_seen(states), masks, 0)[0].policy)


def generators(seed: int, turn: Turn) -> Iterator[np.random.Generator]:
    """One for each game's move, so that a game is the same whichever others are played beside it."""
    return (
        np.random.default_rng([seed, number, len(moves)])
        for number, moves in zip(turn.numbers, turn.moves, strict=True)
    )


def _drawn(weights: np.ndarray, temperature: float, random: np.random.Generator) -> int:
    possible = np.flatnonzero(weights > 0)
    return int(possible[(np.log(weights[possible]) + temperature * random.gumbel(size=len(possible))).argmax()])
