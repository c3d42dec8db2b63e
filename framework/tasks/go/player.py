"""What Go adds to a player: boards of any size, komi and ranks, the score, and knowing when to pass."""

from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from forward_models.games.base import BatchedGame, Positions
from forward_models.go import ranks, referee, rules, scoring
from forward_models.go.board import Board, Outcome, encode
from forward_models.go.features import Features
from forward_models.go.game import GoGame
from forward_models.go.seki import neighbours_in
from forward_models.go.state import GoState
from forward_models.protocol import ForwardModelError
from framework.acting.distributions import ILLEGAL
from framework.acting.search.anytime import USUAL, AnytimeSearch, Estimates, Tuning
from framework.acting.search.arena import SMALL_BUDGET, Turn
from framework.config.defaults import Data, Values
from framework.config.options import Options, origin_of, view
from framework.errors import UsageError
from framework.io.tensors import to_device
from framework.tasks.games.loading import open_player
from framework.tasks.games.player import NO_STATE, Player, Query
from framework.tasks.games.thinking import Root
from framework.tasks.go.options import GoRunOptions, KomiOptions
from framework.tasks.go.recipes import KATAGO
from framework.tasks.go.task import has_pass, require_pass

# How far playouts must agree on a point's owner for it to be not worth a move: see Outcome.certainty.
SETTLED, SETTLED_AFTER_A_PASS = 0.9, 0.4
LATE = 0.6  # stones played for each point, before which no game is settled unless the opponent says so
SCORE_SHARE = 0.25  # of the utility: by the value alone, all moves are equally good once a game is decided
SCORE_SCALE = 1.5  # points for each line of the board
# Its value deserves more trust, and it is too large to gain much from a batch.
FOR_KATAGO = Tuning(exploration=1.0, visits_a_leaf=16, caution=0.5)

_features = cache(Features)


def rules_named(name: str) -> scoring.Scoring:
    """For a game that is still to be played."""
    found = scoring.named(name)
    if scoring.has_group_tax(name) or (found and found.button):
        raise ValueError(scoring.UNSUPPORTED)
    if found is None:
        raise ValueError("unknown rules: use chinese, japanese, aga or new_zealand")
    return found


class GoPlayer(Player):
    """`komi` and `rules` are None unless the user has given them, and then beat a record's."""

    extras = ("score", "ownership")
    how_to_get_a_value = " (--with_value)"
    game: GoGame

    def _open(self, game: Any, given: Values) -> BatchedGame:
        opt, bundle, planes = self.agent.opt, self.agent.bundle, self.agent.actor.observation_shape
        if not isinstance(opt, GoRunOptions) or (planes and (len(planes), planes[0]) != (3, opt.num_planes)):
            raise UsageError(f"{self.name} is not a network for Go")
        self.komi: float | None = given.get("komi")
        try:
            self.rules = rules_named(given["rules"]) if given.get("rules") else None
        except ValueError as error:
            raise UsageError(f"--rules {given['rules']}: {error}") from None
        self._rank_gap: float | None = given.get("rank_gap")
        if self._rank_gap and not opt.with_rank_gap:
            raise UsageError(f"--rank_gap needs a network that was trained --with_rank_gap, and {self.name} was not")
        self.board_size: int = opt.board_size
        any_size = getattr(bundle.models[bundle.key_of("policy")], "takes_any_board", False)
        self.sizes = range(rules.MIN_SIZE, rules.MAX_SIZE + 1) if any_size else [self.board_size]
        self._has_learned_to_pass = opt.with_passes or origin_of(opt).job.data in Data.GAMES
        self.has_ownership, self.has_pass = "ownership" in bundle and "score" in bundle, has_pass(bundle, opt)
        self.is_katago = opt.model_name == KATAGO
        self._games = lru_cache(64)(self._new_game)
        self._start = Board(self.board_size, view(opt, KomiOptions).komi if self.komi is None else self.komi)
        self._start.scoring = self.rules or scoring.CHINESE
        return self.game_on(self._start)

    def _rank_of(self, text: str) -> int:
        return ranks.from_flag("--rank", text)

    @property
    def can_search(self) -> bool:
        return self.has_value and self.has_pass

    def require_search(self) -> None:
        super().require_search()
        require_pass(self.agent.bundle, self.agent.opt, "a search")

    @property
    def thinks_long(self) -> bool:
        """Only that search values the score."""
        return super().thinks_long or (self.budget is not None and self.budget.simulations > SMALL_BUDGET)

    def require_size(self, size: int) -> None:
        if size not in self.sizes:
            raise UsageError(f"{self.name} plays only on boards of size {self.board_size}, not {size}")

    def _features(self, size: int) -> Features:
        opt = self.agent.opt
        return _features(opt.feature_type, opt.userank, size, opt.with_value, opt.all_ranks, opt.with_rank_gap)

    def _komi(self, board: Board) -> float:
        """Only a network with ownership has learned it with the handicap included."""
        komi, most = board.area_komi if self.has_ownership else board.komi, board.size**2 + 0.5
        return min(max(komi, -most), most)  # more would decide nothing, and could overflow

    def _strength(self, recorded: int | None = None) -> int:
        return next(each for each in (self.rank, recorded, ranks.STRONGEST_AMATEUR) if each is not None)

    def _gap(self, recorded: float = 0) -> float:
        """With --rank, both sides have that rank."""
        if self._rank_gap is not None:
            return self._rank_gap
        return recorded if self.rank is None and self.agent.opt.with_rank_gap else 0

    def _new_game(
        self, size: int, komi: float, rank: int, gap: float, written: float, counting: scoring.Scoring
    ) -> GoGame:
        start = Board(size, written)
        start.scoring = counting
        return GoGame(self._features(size), size, komi, rank, start, gap)

    def game_on(self, board: Board, recorded_rank: int | None = None, recorded_gap: float = 0) -> GoGame:
        """The same one for as long as the size, the komi, the rules and the ranks stay."""
        players = self._strength(recorded_rank), self._gap(recorded_gap)
        return self._games(board.size, self._komi(board), *players, board.komi, board.scoring)

    def game_of_records(self, opt: Options) -> GoGame:
        self.require_size(opt.board_size)
        return self.game_on(Board(opt.board_size))

    def next_logits(self, output: Tensor, game: BatchedGame) -> Tensor:
        logits = output.reshape(len(output), self.agent.opt.nstep, -1)[:, 0]
        return logits if self.has_pass else nn.functional.pad(logits, (0, 1), value=ILLEGAL)

    def _anytime_search(self, game: BatchedGame) -> AnytimeSearch:
        def utility(found: Estimates) -> np.ndarray:
            lead = np.tanh(found["score"] / (SCORE_SCALE * game.observation_shape[-1]))
            return (1 - SCORE_SHARE) * found["value"] + SCORE_SHARE * lead

        if not self.has_ownership:
            return super()._anytime_search(game)
        tuning = FOR_KATAGO if self.is_katago else USUAL
        return AnytimeSearch(game, self.network(game, None), self.extras, utility, tuning)

    def root(self, board: Board, colour: int, mask: np.ndarray) -> Root:
        """A tree serves only while the colours alternate, and well short of the limit at which its games end."""
        game, colours = self.game_on(board), np.append(board.moves[:, rules.COLOUR], colour)
        since = int(np.flatnonzero(colours[1:] == colours[:-1]).max(initial=-1)) + 1
        since = len(board.moves) if len(board.moves) >= 2 * board.size**2 else since
        origin = board.setup, board.stones[: board.setup + since, : rules.TAKEN_BY].tobytes(), int(colours[since])
        moves = board.moves[since:, rules.POINT].tolist()
        return Root(game, game.state_of(board, colour), self.searchable(mask), origin, moves)

    def _in_a_match(self, turn: Turn) -> tuple[BatchedGame, np.ndarray]:
        assert isinstance(turn.game, GoGame)
        boards = list(map(turn.game.board_of, turn.states))
        masks = [self.searchable(self.candidates(board, board.mover)) for board in boards]
        return self.game_on(turn.game.start), np.array(masks)

    def opening_logits(self, game: BatchedGame, states: np.ndarray, seen: Positions) -> np.ndarray:
        logits = super().opening_logits(game, states, seen)
        logits[:, -1] = -np.inf
        return logits

    def _position(self, moves: Iterable[int | str], state: Any) -> Query:
        state = GoState(self._start, rules.BLACK) if state is NO_STATE else state
        if not isinstance(state, GoState):
            raise ForwardModelError(
                f"a state of Go comes from a record's state(ply), and is not a {type(state).__name__}"
            )
        self.require_size(state.game.size)
        board, moves = state.game.after(len(state.game.moves)), list(moves)
        board.komi, board.scoring = board.komi if self.komi is None else self.komi, self.rules or board.scoring
        rank = state.ranks[state.colour * (-1) ** len(moves)] if state.ranks else None
        game = self.game_on(board, rank, state.rank_gap)
        return Query(game, game.after(moves, game.state_of(board, state.colour)))

    @torch.no_grad()
    def assess(self, boards: Sequence[Board], movers: Sequence[int]) -> dict[str, np.ndarray]:
        """The network's outputs for the mover, on boards of one size and komi. `policy` has logits, the pass last."""
        features = self._features(boards[0].size)
        s = encode(features, boards, movers, self._strength(), self._komi(boards[-1]), self._gap())
        names = ["policy", *["value"] * self.has_value, *["ownership", "score"] * self.has_ownership]
        outputs = self.agent.bundle(to_device(s, self.agent.device), *names)
        logits = self.next_logits(outputs["policy"], self.game).numpy(force=True).astype(float)
        logits[:, -1] = logits[:, -1] if self._has_learned_to_pass else -np.inf
        return {name: outputs[name].numpy(force=True) for name in names} | {"policy": logits}

    def outcome(self, board: Board) -> Outcome:
        if not self.has_ownership:
            return board.outcome()
        played = np.flatnonzero(board.moves[:, rules.POINT] != board.pass_move)  # records teach nothing after a pass
        last = board.after(played[-1] + 1 if len(played) else 0)
        black, white = self.assess([last, last], [rules.BLACK, rules.WHITE])["ownership"]
        return board.outcome((black - white) / 2)

    def searchable(self, candidates: np.ndarray) -> np.ndarray:
        """A network that has never seen a pass cannot judge one."""
        return np.append(candidates[:-1], (self._has_learned_to_pass and candidates[-1]) or not candidates[:-1].any())

    def place(self, board: Board, colour: int) -> int:
        """A handicap stone, which is a pass only if there is nothing else."""
        candidates = board.verdicts(colour) > referee.OWN_EYE
        candidates[board.pass_move] = False
        return self.first_choice(self.root(board, colour, candidates), 0)

    def futile(self, board: Board, colour: int) -> np.ndarray:
        """The moves that break a seki or run in a dead ladder. Records have too few for a network to learn them from.

        In a ko fight, they may be threats. A KataGo network reads ladders itself.
        """
        if (board.verdicts(colour) == referee.KO).any():
            return np.zeros(board.pass_move + 1, bool)
        found = board.seki_liberties()
        return np.append(found if self.is_katago else found | board.dead_ladders(colour), False)

    def candidates(self, board: Board, colour: int, cleanup: bool = False) -> np.ndarray:
        """Records rarely show the end of a game, so a network alone would play on until the board was full."""
        verdicts = board.verdicts(colour)
        candidates = (verdicts > referee.OWN_EYE) & ~self.futile(board, colour)
        worthwhile = (candidates & (verdicts == referee.FINE))[:-1]
        answers_a_pass = board.passes and colour == board.mover
        if not (cleanup or answers_a_pass or len(board.stones) >= LATE * board.size**2):
            return candidates
        outcome = self.outcome(board)
        if cleanup and (dead := outcome.dead & (board.colours() == -colour)).any():
            # Their liberties first; a self-atari only where nothing else is left, as in a nakade.
            beside = candidates[:-1] & (neighbours_in(dead.reshape(board.size, -1)) > 0).ravel()
            choices = (beside & worthwhile, beside, candidates[:-1])
            return next((np.append(each, False) for each in choices if each.any()), candidates)
        if answers_a_pass:
            candidates[:-1] = worthwhile & (outcome.certainty < SETTLED_AFTER_A_PASS)
        else:
            candidates[:-1] &= (worthwhile & (outcome.certainty < SETTLED)).any()
        return candidates


def open_go_player(checkpoint: str, given: Values) -> GoPlayer:
    player = open_player(checkpoint, given, "go")
    assert isinstance(player, GoPlayer)
    return player
