"""Trains DarkForest's policy network, and reports what the batches held.

    moyo index KGS_ARCHIVES... --datasource kgs
    python examples/go/train.py

For a trial without data or a GPU:

    python examples/go/train.py --datasource moyo_sample --model_name resnet-2x16 --epoch_size_test 2560 --maxepoch 1
"""

import sys
from collections import Counter
from typing import Any

import framework as rl
from bundles import BundleError
from bundles.go import build_policy_model
from forward_models import ForwardModelError, IndexedDataset
from forward_models.go import FMGo


class Statistics:
    """Counts moves, plies and games. Its `state_dict` keeps the counts across `--resume`."""

    def __init__(self) -> None:
        self.counts: dict[str, Counter[Any]] = {"moves": Counter(), "plies": Counter(), "games": Counter()}

    def onSample(self, state: rl.State) -> None:
        if state.signature == "train":
            self.counts["moves"].update(map(tuple, state.sample["xy"][:, 0].tolist()))
            self.counts["plies"].update(state.sample["ply"].tolist())
            self.counts["games"].update(state.sample["sgf_idx"].tolist())

    def onEndEpoch(self, state: rl.State) -> None:
        if state.rank:  # with --nGPU, rank 0's share of the batches speaks for all
            return
        moves, plies, games = self.counts.values()
        mean_ply = sum(ply * count for ply, count in plies.items()) / plies.total()
        favourites = ", ".join(f"{xy} {count}" for xy, count in moves.most_common(3))
        print(f"  {plies.total():,} positions from {len(games):,} games; plies: mean {mean_ply:.0f}, last {max(plies)}")
        print(f"  moves on {len(moves)} points; most played (column, row): {favourites}")

    def state_dict(self) -> dict[str, Counter[Any]]:
        return self.counts

    def load_state_dict(self, saved: dict[str, Counter[Any]]) -> None:
        self.counts = saved


def main() -> None:
    opt = rl.parse_options(recipe="darkforest")
    model, crits = build_policy_model(opt)
    agent = rl.Agent(bundle=rl.Bundle(models={",".join(crits): model}, crits=crits), opt=opt)  # "policy[,value]"
    callbacks = {
        "forward_model_init": lambda partition: IndexedDataset([f"{opt.datasource}_{partition}"], opt.dataset_dir),
        "forward_model_generator": lambda dataset, partition: FMGo(dataset, partition, opt),
        "checkpoint_filename": lambda state, err: f"epoch-{state.epoch}-{opt.loss}-{err:.3f}.safetensors",
    }
    state = rl.run_rl(agent, [callbacks, Statistics()], opt)
    if state.rank == 0:
        print(f"Best checkpoint: {state.saved_filename}")


if __name__ == "__main__":
    try:
        main()
    except (rl.UsageError, BundleError, ForwardModelError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
