"""A player in a serious game: it keeps to a clock, and varies its openings."""

import time
from collections.abc import Generator

from framework.config.defaults import Values
from framework.tasks.games.player import Player
from framework.tasks.games.thinking import Budget, Root

SECONDS = 1.0  # for a move, without a clock or a limit
OPENING_TEMPERATURE = 0.7
NEARLY_BEST = 0.05  # in utility: a move that is further behind is never drawn in an opening


class Engine:
    """`given` has the flags of SearchOptions."""

    def __init__(self, player: Player, given: Values) -> None:
        self.player, limits = player, (given.get("simulations"), given.get("seconds"))
        player.limit(*limits)
        self._limit_is_given = limits != (None, None)

    @property
    def uses_all_time(self) -> bool:
        return self.player.can_search and not (self._limit_is_given or self.player.style.sample)

    def budget(self, allowed: float | None) -> Budget | None:
        """`allowed` are the seconds that a clock gives the move. None is for no search."""
        if self.uses_all_time:
            return Budget(seconds=SECONDS if allowed is None else allowed)
        own = self.player.budget if self._limit_is_given else None
        return own if own is None or allowed is None else own._replace(seconds=min(own.seconds, allowed))

    def rehearse(self, root: Root) -> int:
        """Compile or load the kernels now, and not on the clock. It returns a move that the tree has."""
        action = self.player.first_choice(root, 0)
        return self.player.thinker(root.game).lines(root, Budget(2))[0].moves[0] if self.player.can_search else action

    def generate(self, root: Root, budget: Budget | None, is_opening: bool, began: float) -> Generator[None, None, int]:
        """Yields while it thinks, and returns an action. The budget counts from the time `began`."""
        player, temperature = self.player, self.player.temperature
        varies = is_opening and not player.style.sample
        if varies:
            temperature = OPENING_TEMPERATURE if player.style.T is None else player.style.T
        if budget is None:
            return player.first_choice(root, temperature)
        thinker = player.thinker(root.game)
        yield from thinker.think(root, budget._replace(seconds=budget.seconds - (time.monotonic() - began)))
        lines = thinker.search.lines()
        return player.among([line for line in lines if not varies or line.q >= lines[0].q - NEARLY_BEST], temperature)
