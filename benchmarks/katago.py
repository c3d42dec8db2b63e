"""Sets Moyo, with one of KataGo's networks, against KataGo's own program.

python benchmarks/katago.py agree NETWORK RECORDS... --positions 500
python benchmarks/katago.py speed NETWORK RECORDS...
python benchmarks/katago.py match NETWORK --seconds 0.5 --games 20
python benchmarks/katago.py challenge NETWORK --players builtin --simulations 200 --games 20
python benchmarks/katago.py errors NETWORK RECORDS... --players RUN RUN
"""

import argparse
import itertools
import random
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import torch
from katago_programs import differences, raw_outputs, write_config

import framework as rl
from forward_models.go import notation
from forward_models.go.katago.planes import CATCHES, KO
from forward_models.go.state import GoState
from framework.tasks.games.player import Player
from framework.tasks.games.process import EngineProcess
from framework.tasks.games.thinking import Budget

RULES = ("chinese", "japanese")
PLAY = {
    **{"rules": "chinese", "numSearchThreads": 1, "numEigenThreadsPerModel": 1, "ponderingEnabled": "false"},
    **{"allowResignation": "true", "resignThreshold": -0.95, "resignConsecTurns": 3, "lagBuffer": 0},
    **{"logAllGTPCommunication": "false", "logSearchInfo": "false", "logToStderr": "false"},
}


def games_by_size(paths: list[str], seed: int) -> dict[int, list]:
    warnings.simplefilter("ignore")
    games = defaultdict(list)
    for record in rl.read_games(paths):
        board = record.state(0).game
        if len(record.moves) > 20 and abs(board.komi) < 50 and (2 * board.komi).is_integer():
            games[board.size].append(record)
    for records in games.values():
        random.Random(seed).shuffle(records)
    return games


def kinds_of(state: GoState, planes: np.ndarray) -> list[str]:
    has = {"ko": planes[KO].any(), "ladder": planes[CATCHES].any(), "handicap": state.game.handicap}
    return [kind for kind, holds in {**has, "pass": state.game.passes}.items() if holds]


def varied_positions(player: Player, records: list, count: int, draw: random.Random) -> list[tuple[GoState, list[str]]]:
    """By turns, one of each kind that the next game has."""
    found = []
    for wanted, record in zip(itertools.cycle(["ko", "ladder", "pass", "handicap", "any"]), itertools.cycle(records)):
        if len(found) == count:
            break
        states = [record.state(ply) for ply in range(len(record.moves) + 1)]
        # KataGo is asked about the side whose turn it is.
        states = [state for state in states if not len(state.game.moves) or state.colour == state.game.mover]
        kinds = list(map(kinds_of, states, player.observe(states=states)))
        fitting = [pair for pair in zip(states, kinds, strict=True) if wanted in (*pair[1], "any")]
        found += draw.sample(fitting, min(1, len(fitting)))
    return found


def agree(args: argparse.Namespace) -> None:
    games, draw = games_by_size(args.records, args.seed), random.Random(args.seed)
    players = {rules: rl.load_player(args.network, rules=rules) for rules in args.rules}
    worst, kinds = Counter(), Counter()
    for size, (rules, player) in itertools.product((9, 19), players.items()):
        draw.shuffle(games[size])
        found = varied_positions(player, games[size], args.positions // (2 * len(players)), draw)
        states = [state for state, _ in found]
        kinds.update(kind for _, each in found for kind in (*each, f"{size}×{size}", rules))
        theirs = raw_outputs(args.katago, args.network, [(state, rules) for state in states])
        for gaps in map(differences, player.analyze(states=states), theirs):
            worst |= Counter(gaps)
    print("positions:", dict(kinds))
    print("largest differences:", ", ".join(f"{name} {gap:.2g}" for name, gap in worst.items()))


def gtp_command(args: argparse.Namespace, config: Path, limit: dict[str, float]) -> str:
    write_config(config, PLAY | limit)
    return shlex.join([args.katago, "gtp", "-model", str(Path(args.network).absolute()), "-config", str(config)])


def speed(args: argparse.Namespace) -> None:
    """Both search the same positions from an empty tree, by turns."""
    torch.set_num_threads(1)
    player, rates = rl.load_player(args.network), []
    boards = [record.state(len(record.moves) // 2).game for record in games_by_size(args.records, args.seed)[19]]
    with tempfile.TemporaryDirectory() as folder:
        limit = {"maxVisits": args.simulations, "searchFactorWhenWinning": 1, "allowResignation": "false"}
        katago = EngineProcess(gtp_command(args, Path(folder, "gtp.cfg"), limit), 600)

        def ask(command: str) -> None:
            lines = katago.answer(command)
            assert next(filter(None, lines)).startswith("="), command
            list(itertools.takewhile(bool, lines))

        for board in boards[: 1 + args.rounds]:
            for command in ("clear_board", "clear_cache", f"komi {board.komi}"):
                ask(command)
            for point, colour, _ in board.stones.tolist():
                ask(f"play {notation.LETTERS[colour]} {notation.vertex(point, 19)}")
            root, began = player.root(board, board.mover, board.verdicts(board.mover) > 3), time.perf_counter()
            player.forget()
            player.thinker(root.game).lines(root, Budget(args.simulations))
            between = time.perf_counter()
            ask(f"genmove {notation.LETTERS[board.mover]}")
            rates.append((args.simulations / (between - began), args.simulations / (time.perf_counter() - between)))
        katago.close()
    ours, theirs = np.median(rates[1:], 0)  # the first round loads the kernels
    ratios = sorted(one / other for one, other in rates[1:])
    print(f"simulations/s: Moyo {ours:.0f}, KataGo {theirs:.0f}")
    print(f"ratio {statistics.median(ratios):.2f}, from {ratios[0]:.2f} to {ratios[-1]:.2f}")


def play(args: argparse.Namespace, player: str, ours: dict[str, float], theirs: dict[str, float]) -> None:
    """Each side has its own limits."""
    Path(args.out).parent.mkdir(parents=True, exist_ok=True)
    config = Path(f"{args.out}.cfg").absolute()  # a match continues only with the same command
    flags = {"opponent": gtp_command(args, config, theirs), "games": args.games, "seed": args.seed, "out": args.out}
    words = [f"--{name}={value}" for name, value in (flags | ours).items()]
    subprocess.run([sys.executable, "-m", "framework", "match", player, *words], check=True)


def match(args: argparse.Namespace) -> None:
    play(args, args.network, {"seconds": args.seconds}, {"maxTime": args.seconds, "searchFactorWhenWinning": 1})


def challenge(args: argparse.Namespace) -> None:
    """Another network, with a search, against this one without."""
    play(args, args.players[0], {"simulations": args.simulations}, {"maxVisits": 1})


def errors(args: argparse.Namespace) -> None:
    """How far other networks are from this one, on a position from each game."""
    draw = random.Random(args.seed)
    records = games_by_size(args.records, args.seed)[19][: args.positions]
    states = [record.state(draw.randrange(len(record.moves))) for record in records]
    judged = rl.load_player(args.network).analyze(states=states)
    for name in args.players:
        pairs = list(zip(rl.load_player(name).analyze(states=states), judged, strict=True))
        gaps = {
            output: np.mean([np.abs(getattr(ours, output) - getattr(theirs, output)).mean() for ours, theirs in pairs])
            for output in ("value", "score", "ownership")
        }
        print(f"{name}, mean error in {len(states)} positions:", ", ".join(f"{n} {x:.3f}" for n, x in gaps.items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = {command.__name__: command for command in (agree, speed, match, challenge, errors)}
    parser.add_argument("command", choices=commands)
    parser.add_argument("network")
    parser.add_argument("records", nargs="*")
    parser.add_argument("--katago", default="katago", help="the program")
    parser.add_argument("--positions", type=int, default=500)
    parser.add_argument("--rules", nargs="+", default=RULES)
    parser.add_argument("--simulations", type=int, default=800)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.5)
    parser.add_argument("--games", type=int, default=20)
    parser.add_argument("--out", default="matches/katago", help="the folder of the match, which can be resumed")
    parser.add_argument("--players", nargs="+", default=[])
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    commands[args.command](args)


if __name__ == "__main__":
    main()
