"""One side's time: main time, and then Canadian overtime or Japanese byo-yomi."""

from dataclasses import dataclass

LAG = 0.3  # seconds of each move that are left for the connection
USED_SHARE = 0.85  # of the overtime
GAME_LENGTH = 0.8  # moves for each point
FEWEST_MOVES = 30  # that it expects still to make, so that no game is too long for the main time


@dataclass
class Clock:
    main: float
    period: float = 0.0  # seconds of overtime
    stones: int = 0  # to be played in a period; 0 for byo-yomi, in which each move has a whole one
    period_left: float = 0.0
    stones_left: int = 0  # these two hold once a period has begun

    def set_left(self, seconds: float, stones: int) -> None:
        """As `time_left` gives it. In byo-yomi, `stones` counts the periods."""
        self.main, self.stones_left = 0.0 if stones else seconds, 0
        if stones and self.period and not self.stones:
            self.period_left, self.stones_left = min(self.period, seconds or self.period), 1
        elif stones:
            self.period_left, self.stones_left = seconds, stones

    def spend(self, seconds: float) -> None:
        over, self.main = seconds - self.main, max(self.main - seconds, 0.0)
        if over > 0 and (self.stones or self.stones_left):
            if not self.stones_left:
                self.period_left, self.stones_left = self.period, self.stones
            self.period_left, self.stones_left = self.period_left - over, self.stones_left - 1

    def allowance(self, moves: int, points: int) -> float:
        """Seconds for the next move, after so many of both sides."""
        overtime = self.period_left / self.stones_left if self.stones_left else self.period / max(self.stones, 1)
        seconds = self.main / max((GAME_LENGTH * points - moves) / 2, FEWEST_MOVES) + USED_SHARE * overtime
        return max(seconds - LAG, seconds / 4, 0.0)
