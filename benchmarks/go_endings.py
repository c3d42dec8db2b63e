"""How well a network judges the ends of held-out games: `final_score` of counted ones, and the winner of resigned ones.

python benchmarks/go_endings.py runs/kgs KGS-*.tar.gz

A game is held out as `moyo index` does it by default. For months that had no part in training, give `--games all`.
The engine gets each record without RE, TB and TW.
"""

import argparse
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from forward_models.data.indexing import TEST_FRACTION
from forward_models.data.sources import read_file
from forward_models.go import notation, results, scoring
from forward_models.go.games import fingerprint, read_games
from framework.tasks.go.engine import GoEngine
from framework.tasks.go.gtp import Commands
from framework.tasks.go.player import open_go_player

ANSWERS = re.compile(rb"(?<![A-Z])(?:RE|TB|TW)(?:\[[^\]]*\]\s*)+")


def partition_of(record: dict[str, Any]) -> str:
    return "test" if int.from_bytes(fingerprint(record, 19)[:8]) < TEST_FRACTION * 2**64 else "train"


def games(archives: list[str], which: str) -> Iterator[tuple[bytes, dict[str, Any]]]:
    for entry in (entry for archive in archives for entry in read_file(Path(archive))):
        for record in read_games(entry.name, entry.data, 19):
            if isinstance(record, dict) and which in ("all", partition_of(record)):
                yield ANSWERS.sub(b"", entry.data), record


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint")
    parser.add_argument("archives", nargs="+")
    parser.add_argument("--games", choices=["test", "train", "all"], default="test", help="train is for tuning")
    given = parser.parse_args()
    player, counted, named = open_go_player(given.checkpoint, {}), [], []
    engine = Commands(GoEngine(player, {"simulations": 0}), lambda wait: True)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "game.sgf")
        for data, record in games(given.archives, given.games):
            path.write_bytes(data)
            if (margin := results.margin(record["result"])) is not None:
                engine.kgs_rules("japanese")  # KGS's default, for a record that names none
                engine.loadsgf(str(path))
                counted.append((margin, results.margin(engine.final_score())))
            elif results.resigned(record["result"]):
                board, details = notation.open_game(str(path))
                board.scoring = scoring.named(details["rules"]) or scoring.JAPANESE
                value = player.assess([board], [board.mover])["value"][0]
                named.append(
                    (
                        value * board.mover * results.winner(record["result"]) > 0,
                        board.mover != results.winner(record["result"]),
                    )
                )
    truth, ours = np.array(counted).T
    print(f"{len(counted)} counted games: the winner in {np.mean(np.sign(truth) == np.sign(ours)):.1%}, ", end="")
    print(f"within one point in {np.mean(np.abs(truth - ours) <= 1):.1%}.")
    right, mover_lost = np.mean(named, 0)
    print(f"{len(named)} resigned games: the value names the winner in {right:.1%}. The mover lost {mover_lost:.1%}.")


if __name__ == "__main__":
    main()
