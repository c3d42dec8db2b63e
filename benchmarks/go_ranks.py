"""Whether a network predicts people's moves better when it is told their own rank than a far one.

python benchmarks/go_ranks.py builtin KGS-*.tar.gz

Give records that the network has not learned from.
"""

import argparse
import random
import warnings

import numpy as np

import framework as rl
from forward_models.go.state import GoState

GROUPS = {"up to 4d": (range(-30, 5), "9d"), "8d and 9d": (range(8, 10), "1d")}  # their ranks, and a far one


def log_chances(checkpoint: str, rank: str | None, positions: list[tuple[GoState, int]]) -> np.ndarray:
    """The gap in rank is left out, so that only the mover's rank differs."""
    found = rl.load_player(checkpoint, rank=rank, rank_gap=0).analyze(states=[state for state, _ in positions])
    return np.log([max(each.policy[move], 1e-6) for each, (_, move) in zip(found, positions, strict=True)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checkpoint")
    parser.add_argument("archives", nargs="+")
    parser.add_argument("--positions", type=int, default=4000, help="of each group")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    records, draw = [record for record in rl.read_games(args.archives) if record.moves], random.Random(args.seed)
    for name, (ranks, far) in GROUPS.items():
        theirs = [record for record in records if any(rank in ranks for rank in record.state(0).ranks.values())]
        positions: list[tuple[GoState, int]] = []
        while len(positions) < args.positions:
            record = draw.choice(theirs)
            state = record.state(ply := draw.randrange(len(record.moves)))
            if state.ranks[state.colour] in ranks and record.moves[ply] != state.game.pass_move:
                positions.append((state, record.moves[ply]))
        own, other = log_chances(args.checkpoint, None, positions), log_chances(args.checkpoint, far, positions)
        error = np.std(own - other) / np.sqrt(len(own))
        print(f"{name}, {len(theirs)} games: cross-entropy {-own.mean():.4f} with their own rank, ", end="")
        print(f"{-other.mean():.4f} as {far}; the difference has a standard error of {error:.4f}")


if __name__ == "__main__":
    main()
