"""One side's time: main time with an increment, and then Canadian overtime or Japanese byo-yomi."""

from dataclasses import dataclass

LAG = 0.3  # seconds of each move that are left for the connection
USED_SHARE = 0.85  # of the overtime and of the increment
MOST_AT_ONCE = 0.5  # of the main time
FEWEST_MOVES = 30  # that it expects still to make, so that no game is too long for the main time


@dataclass
class Clock:
    main: float
    period: float = 0.0  # seconds of overtime
    stones: int = 0  # to be played in a period; 0 for byo-yomi, in which each move has a whole one
    period_left: float = 0.0
    stones_left: int = 0  # these two hold once a period has begun
    increment: float = 0.0  # which comes after each move
    lag: float = LAG

    def set_left(self, seconds: float, stones: int) -> None:
        """As GTP's `time_left` gives it. In byo-yomi, `stones` counts the periods."""
        self.main, self.stones_left = 0.0 if stones else seconds, 0
        if stones and self.period and not self.stones:
            self.period_left, self.stones_left = min(self.period, seconds or self.period), 1
        elif stones:
            self.period_left, self.stones_left = seconds, stones

    def spend(self, seconds: float) -> None:
        over, self.main = seconds - self.main, max(self.main - seconds, 0.0) + self.increment
        if over > 0 and (self.stones or self.stones_left):
            if not self.stones_left:
                self.period_left, self.stones_left = self.period, self.stones
            self.period_left, self.stones_left = self.period_left - over, self.stones_left - 1

    def allowance(self, expected_moves: float, moves_to_go: int | None = None) -> float:
        """Seconds for the next move, if this side expects to make so many more. After `moves_to_go`, time is added."""
        overtime = self.period_left / self.stones_left if self.stones_left else self.period / max(self.stones, 1)
        moves = min(max(expected_moves, FEWEST_MOVES), moves_to_go + 1 if moves_to_go else float("inf"))
        of_main = min(self.main / moves + USED_SHARE * self.increment, MOST_AT_ONCE * self.main)
        seconds = of_main + USED_SHARE * overtime
        return max(seconds - self.lag, seconds / 4, 0.0)
