"""How many of a review's worst moves KataGo's program confirms, and whether it finds the advice better.

python benchmarks/go_reviews.py builtin b10c128.bin.gz KGS-*.tar.gz --out reviews

Give records that the network has not learned from. The same command with the same --out does only what is missing.
"""

import argparse
import json
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
from katago_programs import searched_leads

from forward_models.data.sources import read_file
from forward_models.go import notation, scoring
from forward_models.go.board import Board
from forward_models.go.games import read_games
from forward_models.go.rules import COLOUR
from forward_models.go.state import GoState

SHORTEST = 100  # moves
MISTAKE = 2.0  # points


def drawn_games(archives: list[str], count: int, seed: int) -> list[bytes]:
    entries = [entry for archive in archives for entry in read_file(Path(archive))]
    random.Random(seed).shuffle(entries)
    games = []
    for entry in entries:
        record = next(iter(read_games(entry.name, entry.data, 19)), None)
        if isinstance(record, dict) and len(record["stones"]) - record["setup"] >= SHORTEST:
            games.append(entry.data)
        if len(games) == count:
            break
    return games


def worst_moves(network: str, game: Path, simulations: int) -> list[dict]:
    figures = game.with_suffix(".json")
    if not figures.exists():
        flags = ["--out", str(game.with_suffix(".html")), "--simulations", str(simulations), "--replace", "--json"]
        command = [sys.executable, "-m", "framework", "review", network, str(game), *flags]
        figures.write_bytes(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    return [lesson for lessons in json.loads(figures.read_text())["worst"].values() for lesson in lessons]


def positions_of(game: Board, lesson: dict) -> list[GoState]:
    """Before the move, after it, and after the advice."""
    ply = lesson["move"] - 1
    colour, advised = int(game.moves[ply, COLOUR]), game.after(ply)
    advised.play(notation.point_of(lesson["better"], game.size), colour)
    return [GoState(game.after(ply), colour), GoState(game.after(ply + 1), -colour), GoState(advised, -colour)]


def judged(args: argparse.Namespace, path: Path) -> list[list[float]]:
    """The mover's lead in the three positions of each worst move."""
    verdicts = path.with_suffix(".judged.json")
    if not verdicts.exists():
        game, record = notation.open_game(str(path))
        rules = "japanese" if (scoring.named(record["rules"]) or scoring.JAPANESE).territory else "chinese"
        lessons = worst_moves(args.network, path, args.simulations)
        cases = [(state, rules) for lesson in lessons for state in positions_of(game, lesson)]
        leads = np.reshape(searched_leads(args.katago, args.judge, cases, args.visits), (-1, 3)) * [1, -1, -1]
        verdicts.write_text(json.dumps(leads.tolist()))
    return json.loads(verdicts.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("network")
    parser.add_argument("judge", help="one of KataGo's networks")
    parser.add_argument("archives", nargs="+")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--katago", default="katago", help="the program")
    parser.add_argument("--games", type=int, default=10)
    parser.add_argument("--simulations", type=int, default=100, help="of the review")
    parser.add_argument("--visits", type=int, default=100, help="of the judge")
    parser.add_argument("--seed", type=int, default=0)
    args, leads = parser.parse_args(), []
    args.out.mkdir(parents=True, exist_ok=True)
    for number, data in enumerate(drawn_games(args.archives, args.games, args.seed)):
        (path := args.out / f"{args.seed}-{number}.sgf").write_bytes(data)
        leads += judged(args, path)
    best, played, advised = np.array(leads).T
    print(f"{len(leads)} worst moves: {np.mean(best - played >= MISTAKE):.1%} lose {MISTAKE:g} points or more.")
    print(f"The advice is worse than the move in {np.mean(advised < played):.1%}, ", end="")
    print(f"and gains a median of {np.median(advised - played):.1f} points.")


if __name__ == "__main__":
    main()
