"""The flags of Go, and the values that follow from them."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import forward_models
from forward_models.user_code import import_named
from framework.config.defaults import Data
from framework.config.experience import DataSetOptions
from framework.config.flags import Trait, flag
from framework.config.options import Options, origin_of, view
from framework.config.run import RunOptions
from framework.errors import UsageError
from framework.io.run_folder import BEST, LAST, absolute, named_folder
from framework.tasks.games.options import GameRunOptions
from framework.tasks.go.recipes import KATAGO

SAMPLE_DIR = str(Path(forward_models.__file__).parent / "go" / "sample")


@dataclass
class KomiOptions:
    """The rules of Go."""

    komi: float = flag(7.5, "the points that are added to White's score")


@dataclass
class GoOptions:
    """The Go network."""

    board_size: int | None = flag(None, "the board size; by default the data set's or checkpoint's", ge=5, le=19)
    feature_type: str = flag(
        "extended",
        "the input planes: tactical, extended, complete, katago or module:function",
        Trait.NETWORK | Trait.CODE,
    )
    userank: bool = flag(False, "add 9 input planes for the rank of the player to move", Trait.NETWORK)
    all_ranks: bool = flag(
        False, "add 2 planes for kyu and professional ranks; on by default with --userank", Trait.NETWORK
    )
    with_rank_gap: bool = flag(
        False, "add a plane for the players' gap in rank; on by default for a value that records teach", Trait.NETWORK
    )
    vary_komi: bool = flag(
        False, "shift the komi of training samples, and their results with it; on by default", only=Data.RECORDS
    )
    nstep: int = flag(1, "the number of next moves to predict", Trait.NETWORK, gt=0)
    with_passes: bool = flag(False, "train on pass moves too", Trait.NETWORK, only=~Data.GAME)
    with_value: bool = flag(
        False, "add a value head, and 2 input planes for the colour to move and the komi", Trait.NETWORK
    )
    with_ownership: bool = flag(False, "add value, ownership and score heads", Trait.NETWORK)
    ownership_weight: float = flag(
        1.0, "the weight of the ownership and the score in the loss", ge=0, only=~Data.POLICY_PLAY
    )
    model_name: str = flag(
        "resnet",
        "the network: resnet-BxC, resnet-BxC-sym, model-12-parallel-384-n-output-bn, katago or module:function",
        Trait.NETWORK | Trait.CODE,
    )
    blocks: int | None = flag(None, "override the number of residual blocks in --model_name", Trait.NETWORK, gt=0)
    channels: int | None = flag(None, "override the number of channels in --model_name", Trait.NETWORK, gt=0)
    freeze: float = flag(0.0, "the share of a KataGo network's blocks, from the first on, not to train", ge=0, le=1)
    channels_last: bool = flag(True, "keep a built-in network in the channels-last memory layout")


class GoRunOptions(GameRunOptions):
    """Adds what a Go network needs to know, worked out only if it is asked for."""

    __slots__ = ()  # so that options which named no data can become these

    @property
    def num_planes(self) -> int:
        from forward_models.go.features import Features  # numba is slow to import

        return Features.of(self, self.board_size).count

    @property
    def model_function(self) -> Callable[[Options], Any] | None:
        return import_named(self.model_name, "--model_name", "opt") if ":" in self.model_name else None

    @property
    def score_is_taught(self) -> bool:
        return bool(origin_of(self).job.teacher_of(self)) and self.teacher_value == 1

    @property
    def katago_layout(self) -> dict[str, Any]:
        """It is that of the network from which the run goes on."""
        from framework.io import checkpoints  # it brings in torch

        run, source = view(self, RunOptions), view(self, RunOptions).init_from
        if run.out and (run.resume or run.skip_training):
            saved = [path for name in (LAST, BEST) if (path := named_folder(run.out) / name).exists()]
            source = str(saved[0]) if saved else source
        for model in checkpoints.load(source, "models")["models"].values() if source else ():
            if "layout" in (model["blueprint"] or {}):
                return model["blueprint"]["layout"]
        raise UsageError("--model_name katago needs --init_from, with a KataGo network or a run that began from one")

    def portable(self) -> dict[str, Any]:
        values = super().portable()
        if view(self, DataSetOptions).dataset_dir == SAMPLE_DIR:  # the sample moves with the installation
            values["dataset_dir"] = None
        start = view(self, RunOptions).init_from
        if self.model_name == KATAGO and start:  # as the teacher, it is needed again on resuming
            values["init_from"] = absolute(start)
        return values
