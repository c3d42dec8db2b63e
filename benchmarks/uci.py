"""python-chess lets `moyo uci` play Stockfish at a limited Elo, and keeps the clocks.

python benchmarks/uci.py runs/masters --elo 1500 --games 20
"""

import argparse
import sys
import time
from collections import Counter

import chess
from chess.engine import Limit, SimpleEngine

from framework.acting.search.ratings import wilson


def play(engines: dict[bool, SimpleEngine], seconds: float, increment: float, number: int) -> tuple[bool | None, str]:
    """The winner, and how the game ended."""
    board, left = chess.Board(), dict.fromkeys(chess.COLORS, seconds)
    while not board.is_game_over() and not board.is_repetition() and not board.is_fifty_moves():
        clocks = {"white_clock": left[chess.WHITE], "black_clock": left[chess.BLACK]}
        limit, began = Limit(**clocks, white_inc=increment, black_inc=increment), time.perf_counter()
        move = engines[board.turn].play(board, limit, game=number).move
        left[board.turn] -= time.perf_counter() - began
        if left[board.turn] < 0:
            return not board.turn, "time"
        left[board.turn] += increment
        board.push(move)
    outcome = board.outcome(claim_draw=True)
    return outcome.winner, outcome.termination.name.lower()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checkpoint")
    parser.add_argument("--stockfish", default="stockfish")
    parser.add_argument("--elo", type=int, default=1500)
    parser.add_argument("--games", type=int, default=20)
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--increment", type=float, default=0.1)
    args = parser.parse_args()
    command, outcomes = [sys.executable, "-m", "framework", "uci", args.checkpoint], Counter()
    with SimpleEngine.popen_uci(command) as moyo, SimpleEngine.popen_uci(args.stockfish) as stockfish:
        stockfish.configure({"UCI_LimitStrength": True, "UCI_Elo": args.elo})
        for number in range(args.games):
            ours = number % 2 == 0
            winner, ending = play({ours: moyo, not ours: stockfish}, args.seconds, args.increment, number)
            outcomes[outcome := "drew" if winner is None else "won" if winner == ours else "lost"] += 1
            print(f"game {number + 1}: Moyo {outcome} by {ending}", flush=True)
        score = (outcomes["won"] + outcomes["drew"] / 2) / args.games
        low, high = wilson(score, args.games)
        print(f"Against {stockfish.id['name']} at {args.elo}: {dict(outcomes)}, {score:.0%} ({low:.0%} to {high:.0%})")


if __name__ == "__main__":
    main()
