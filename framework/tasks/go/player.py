"""A Go network as a player: with search or without, it keeps to the rules and knows when to pass."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch

from bundles.blueprints import blueprint
from forward_models.go import ranks, referee, rules
from forward_models.go.board import Board, Outcome, encode
from forward_models.go.features import Features
from forward_models.go.game import GoGame
from forward_models.go.seki import neighbours_in
from framework.acting.search.arena import SMALL_BUDGET, best_search
from framework.acting.search.network import Network
from framework.config.games import MAX_SIMULATIONS
from framework.config.options import view
from framework.errors import UsageError
from framework.io.tensors import to_device
from framework.tasks.go.options import GoRunOptions, SelfPlayOptions
from framework.tasks.go.task import has_pass, require_pass
from framework.tasks.go.thinking import Budget, Thinker
from framework.tasks.loading import load_trusted
from framework.tasks.play_options import PlayerOptions
from framework.tasks.players import simulations_for

# How far playouts must agree on a point's owner for it to be not worth a move: see Outcome.certainty.
SETTLED, SETTLED_AFTER_A_PASS = 0.9, 0.4
LATE = 0.6  # stones played for each point, before which no game is settled unless the opponent says so
RESIGN = -1

_features = cache(Features)


class Player:
    def __init__(
        self, checkpoint: str, settings: PlayerOptions, simulations: int | None = None, seconds: float | None = None
    ) -> None:
        self.name, self._agent = checkpoint, load_trusted(checkpoint, settings.changes())
        opt = self._agent.opt
        bundle = self._agent.bundle.eval()
        planes = self._agent.actor.observation_shape
        if not isinstance(opt, GoRunOptions) or planes not in (None, (opt.num_planes, opt.board_size, opt.board_size)):
            raise UsageError(f"{checkpoint} is not a network for Go")
        if settings.rank and not opt.userank:
            raise UsageError(f"--rank needs a network that was trained with --userank, and {checkpoint} was not")
        self.rank = ranks.from_flag("--rank", settings.rank or "9d")
        self.board_size: int = opt.board_size
        # The built-in networks are convolutions throughout.
        any_size = blueprint(bundle.models[bundle.key_of("policy")])
        self.sizes = range(rules.MIN_SIZE, rules.MAX_SIZE + 1) if any_size else [self.board_size]
        self._has_learned_to_pass = opt.with_passes or opt.optim == "alphazero" or view(opt, SelfPlayOptions).self_play
        self.has_value, self.has_ownership = "value" in bundle, "ownership" in bundle and "score" in bundle
        self.has_pass = has_pass(bundle, opt)
        if seconds and simulations == 0:
            raise UsageError("--seconds limits a search, which --simulations 0 turns off")
        wanted = simulations_for(
            self._agent, MAX_SIMULATIONS if seconds and simulations is None else simulations, checkpoint
        )
        self.budget = Budget(wanted, seconds or np.inf) if wanted else None
        self.thinks_long = bool(seconds) or wanted > SMALL_BUDGET
        if self.budget:
            require_pass(bundle, opt, "a search")
        self.forget()

    def forget(self) -> None:
        self._thinker: Thinker | None = None

    def require_size(self, size: int) -> None:
        if size not in self.sizes:
            raise UsageError(f"{self.name} plays only on boards of size {self.board_size}, not {size}")

    def _features(self, size: int) -> Features:
        opt = self._agent.opt
        return _features(opt.feature_type, opt.userank, size, opt.with_value, opt.all_ranks)

    def _next_logits(self, output: torch.Tensor) -> torch.Tensor:
        return output.reshape(len(output), self._agent.opt.nstep, -1)[:, 0]

    def _komi(self, board: Board) -> float:
        """Only a network with ownership has learned it with the handicap included."""
        komi, most = board.area_komi if self.has_ownership else board.komi, board.size**2 + 0.5
        return min(max(komi, -most), most)  # more would decide nothing, and could overflow

    @torch.no_grad()
    def assess(self, boards: Sequence[Board], movers: Sequence[int]) -> dict[str, np.ndarray]:
        """The network's outputs for the mover, on boards of one size and komi. `policy` has logits, the pass last."""
        bundle, size = self._agent.bundle, boards[0].size
        s = encode(self._features(size), boards, movers, self.rank, self._komi(boards[-1]))
        names = ["policy", *["value"] * self.has_value, *["ownership", "score"] * self.has_ownership]
        outputs = bundle(to_device(s, self._agent.device), *names)
        given = self._next_logits(outputs["policy"]).numpy(force=True)
        logits = np.full((len(s), size * size + 1), -np.inf)
        width = given.shape[1] if self._has_learned_to_pass else size * size
        logits[:, :width] = given[:, :width]
        return {name: outputs[name].numpy(force=True) for name in names} | {"policy": logits}

    def outcome(self, board: Board) -> Outcome:
        if not self.has_ownership:
            return board.outcome()
        played = np.flatnonzero(board.moves[:, rules.POINT] != board.pass_move)  # records teach nothing after a pass
        last = board.after(played[-1] + 1 if len(played) else 0)
        black, white = self.assess([last, last], [rules.BLACK, rules.WHITE])["ownership"]
        return board.outcome((black - white) / 2)

    def _game_and_network(self, board: Board, bfloat16: bool | None) -> tuple[GoGame, Network]:
        game, agent = GoGame(self._features(board.size), board.size, self._komi(board), self.rank), self._agent
        return game, Network(agent.bundle, agent.device, game.num_actions, self._next_logits, bfloat16)

    def thinker(self, board: Board) -> Thinker:
        """The same one for as long as the size and the komi stay."""
        if not self._thinker or (self._thinker.game.size, self._thinker.game.komi) != (board.size, self._komi(board)):
            self._thinker = Thinker(*self._game_and_network(board, None))
        return self._thinker

    def choose_all(self, boards: Sequence[Board], colours: Sequence[int]) -> list[int]:
        """For boards of one size and komi."""
        masks = np.array(list(map(self.candidates, boards, colours)))
        if self.budget is None or any(board.passes == 2 for board in boards):
            return list(map(self.best, boards, colours, masks))
        masks = np.array(list(map(self.searchable, masks)))
        if self.thinks_long:
            turns = zip(boards, colours, masks, strict=True)
            return [self.thinker(turn[0]).best_line(*turn, self.budget).moves[0] for turn in turns]
        game, network = self._game_and_network(boards[0], False)
        states = np.concatenate(list(map(game.state_of, boards, colours)))
        search = best_search(game, network, int(self.budget.simulations))
        return search.search(states, game.look(states), masks).action.tolist()

    def searchable(self, candidates: np.ndarray) -> np.ndarray:
        """A network that has never seen a pass cannot judge one."""
        return np.append(candidates[:-1], (self._has_learned_to_pass and candidates[-1]) or not candidates[:-1].any())

    def place(self, board: Board, colour: int, noise: np.ndarray | float = 0.0) -> int:
        """A move for an opening or a handicap, which is a pass only if there is nothing else."""
        candidates = board.verdicts(colour) > referee.OWN_EYE
        candidates[board.pass_move] = False
        return self.best(board, colour, candidates, noise)

    def best(self, board: Board, colour: int, candidates: np.ndarray, noise: np.ndarray | float = 0.0) -> int:
        moves = np.flatnonzero(candidates)
        if not len(moves):
            return board.pass_move
        return int(moves[(self.assess([board], [colour])["policy"][0] + noise)[moves].argmax()])

    def candidates(self, board: Board, colour: int, cleanup: bool = False) -> np.ndarray:
        """Records rarely show the end of a game, so a network alone would play on until the board was full."""
        verdicts = board.verdicts(colour)
        candidates, worthwhile = verdicts > referee.OWN_EYE, verdicts[:-1] == referee.FINE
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
