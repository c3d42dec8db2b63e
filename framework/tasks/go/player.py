"""A Go network as a player: with search or without, it keeps to the rules and knows when to pass."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch

from bundles.blueprints import blueprint
from forward_models.go import ranks, referee, rules
from forward_models.go.board import Board, encode
from forward_models.go.features import Features
from forward_models.go.game import GoGame
from framework.acting.search.arena import best_search
from framework.acting.search.network import Network
from framework.config.options import view
from framework.errors import UsageError
from framework.io.tensors import to_device
from framework.tasks.go.options import GoRunOptions, SelfPlayOptions
from framework.tasks.go.task import require_pass
from framework.tasks.loading import load_trusted
from framework.tasks.play_options import PlayerOptions
from framework.tasks.players import simulations_for

# How far playouts must agree on a point's owner for it to be not worth a move: see Outcome.certainty.
SETTLED, SETTLED_AFTER_A_PASS = 0.9, 0.4
LATE = 0.6  # stones played for each point, before which no game is settled unless the opponent says so

_features = cache(Features)


class Player:
    def __init__(self, checkpoint: str, settings: PlayerOptions, simulations: int | None = None) -> None:
        self.name, self._agent = checkpoint, load_trusted(checkpoint, settings.changes())
        opt = self._agent.opt
        bundle = self._agent.bundle.eval()
        planes = self._agent.actor.observation_shape
        if not isinstance(opt, GoRunOptions) or planes not in (None, (opt.num_planes, opt.board_size, opt.board_size)):
            raise UsageError(f"{checkpoint} is not a network for Go")
        if settings.rank and not opt.userank:
            raise UsageError(f"--rank needs a network that was trained with --userank, and {checkpoint} was not")
        self.rank = ranks.dan(ranks.from_flag("--rank", settings.rank or "9d"))
        self.board_size: int = opt.board_size
        # The built-in networks are convolutions throughout.
        any_size = blueprint(bundle.models[bundle.key_of("policy")])
        self.sizes = range(rules.MIN_SIZE, rules.MAX_SIZE + 1) if any_size else [self.board_size]
        self._has_learned_to_pass = opt.with_passes or opt.optim == "alphazero" or view(opt, SelfPlayOptions).self_play
        self._simulations = simulations_for(self._agent, simulations, checkpoint)
        if self._simulations:
            require_pass(bundle, opt, "--simulations")

    def require_size(self, size: int) -> None:
        if size not in self.sizes:
            raise UsageError(f"{self.name} plays on {self.board_size} lines only, not {size}")

    def _features(self, size: int) -> Features:
        opt = self._agent.opt
        return _features(opt.feature_type, opt.userank, size, opt.with_value)

    def _next_logits(self, output: torch.Tensor) -> torch.Tensor:
        return output.reshape(len(output), self._agent.opt.nstep, -1)[:, 0]

    @torch.no_grad()
    def assess(self, boards: Sequence[Board], movers: Sequence[int]) -> tuple[np.ndarray, np.ndarray | None]:
        """The logit of each move, the pass last, and if the network has one the value to the mover."""
        bundle, size = self._agent.bundle, boards[0].size
        s = encode(self._features(size), boards, movers, self.rank)
        outputs = bundle(to_device(s, self._agent.device), "policy", *["value"] * ("value" in bundle))
        given = self._next_logits(outputs["policy"]).numpy(force=True)
        logits = np.full((len(s), size * size + 1), -np.inf)
        width = given.shape[1] if self._has_learned_to_pass else size * size
        logits[:, :width] = given[:, :width]
        return logits, outputs["value"].numpy(force=True) if "value" in outputs else None

    def choose(self, board: Board, colour: int) -> int:
        return self.choose_all([board], [colour])[0]

    def choose_all(self, boards: Sequence[Board], colours: Sequence[int]) -> list[int]:
        """For boards of one size and komi."""
        candidates = np.array(list(map(self._candidates, boards, colours)))
        if self._simulations and not any(board.passes == 2 for board in boards):
            return self._search(boards, colours, candidates)
        return list(map(self._best, boards, colours, candidates))

    def _search(self, boards: Sequence[Board], colours: Sequence[int], candidates: np.ndarray) -> list[int]:
        agent, size = self._agent, boards[0].size
        game = GoGame(self._features(size), size, boards[0].komi, self.rank)
        states = np.concatenate(list(map(game.state_of, boards, colours)))
        if not self._has_learned_to_pass:
            candidates[:, -1] = ~candidates[:, :-1].any(1)
        network = Network(agent.bundle, agent.device, game.num_actions, self._next_logits)
        search = best_search(game, network, self._simulations)
        return search.search(states, game.look(states), candidates).action.tolist()

    def place(self, board: Board, colour: int, noise: np.ndarray | float = 0.0) -> int:
        """A move for an opening or a handicap, which is a pass only if there is nothing else."""
        candidates = board.verdicts(colour) > referee.OWN_EYE
        candidates[board.pass_move] = False
        return self._best(board, colour, candidates, noise)

    def _best(self, board: Board, colour: int, candidates: np.ndarray, noise: np.ndarray | float = 0.0) -> int:
        moves = np.flatnonzero(candidates)
        if not len(moves):
            return board.pass_move
        return int(moves[(self.assess([board], [colour])[0][0] + noise)[moves].argmax()])

    @staticmethod
    def _candidates(board: Board, colour: int) -> np.ndarray:
        """Records rarely show the end of a game, so a network alone would play on until the board was full."""
        verdicts = board.verdicts(colour)
        candidates, worthwhile = verdicts > referee.OWN_EYE, verdicts[:-1] == referee.FINE
        if board.passes and colour == board.mover:
            candidates[:-1] = worthwhile & (board.outcome().certainty < SETTLED_AFTER_A_PASS)
        elif len(board.stones) >= LATE * board.size**2:
            candidates[:-1] &= (worthwhile & (board.outcome().certainty < SETTLED)).any()
        return candidates
