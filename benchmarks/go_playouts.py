"""Whether playouts would improve the value that a search uses: the squared error of mixtures, on held-out games.

python benchmarks/go_playouts.py builtin KGS-*.tar.gz
"""

import argparse
import itertools
import tempfile
import time
from pathlib import Path

import numpy as np
from go_endings import games

from forward_models.go import notation, results, scoring
from framework.tasks.go.player import open_go_player

PLAYOUTS, SHARES = 16, (0, 0.1, 0.25, 0.5, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint")
    parser.add_argument("archives", nargs="+")
    parser.add_argument("--games", type=int, default=1000)
    given = parser.parse_args()
    player, random, found = open_go_player(given.checkpoint, {}), np.random.default_rng(0), []
    decided = (game for game in games(given.archives, True) if abs(results.winner(game[1]["result"])) == 1)
    with tempfile.TemporaryDirectory() as folder:
        for data, record in itertools.islice(decided, given.games):
            (path := Path(folder, "game.sgf")).write_bytes(data)
            board, details = notation.open_game(str(path))
            board.scoring = scoring.named(details["rules"]) or scoring.JAPANESE
            board, began = board.after(int(random.integers(len(board.moves) + 1))), time.perf_counter()
            played = np.sign(board.playouts(PLAYOUTS, random).sum(1) - board.area_komi).mean()
            seconds = (time.perf_counter() - began) / PLAYOUTS
            value = player.assess([board], [board.mover])["value"][0] * board.mover
            found.append((results.winner(record["result"]), value, played, seconds))
    winner, value, played, seconds = np.array(found).T
    print(f"{len(found)} positions, one from each game. A playout takes {1000 * np.median(seconds):.2f} ms.")
    for share in SHARES:
        errors = ((1 - share) * value + share * played - winner) ** 2
        change = errors - (value - winner) ** 2
        margin = 1.96 * change.std() / len(change) ** 0.5
        print(f"playouts' share {share}: {errors.mean():.3f}, a change of {change.mean():+.3f} ± {margin:.3f}")


if __name__ == "__main__":
    main()
