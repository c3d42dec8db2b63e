"""Chooses a Go network by name."""

import re
from collections.abc import Callable, Mapping
from typing import Any, Protocol

import torch
from torch import nn

from bundles.blueprints import build
from bundles.bundle import Criterion
from bundles.criteria import GameResult
from bundles.errors import BundleError
from bundles.go.criterion import NextPoints, Ownership, Score
from bundles.go.katago import MODEL_NAME as KATAGO
from bundles.go.symmetric import SYMMETRIES
from bundles.memory import TRAINED_WEIGHT, require_memory

BLOCK_OVERHEAD = 1000  # its Python objects, counted as weights
SCORE_SHARE = 0.03  # of --ownership_weight; one score a game is soon learned by heart
TAUGHT_SCORE_SHARE = 0.2  # a teacher has one for each position
DARKFOREST = "model-12-parallel-384-n-output-bn"


class Settings(Protocol):
    model_name: str
    model_function: Callable[[Any], Any] | None  # what a `module:function` name refers to
    katago_layout: Mapping[str, Any]
    feature_type: str
    blocks: int | None
    channels: int | None
    bfloat16: bool | None
    channels_last: bool
    board_size: int
    num_planes: int
    nstep: int
    with_passes: bool
    with_value: bool
    with_ownership: bool
    ownership_weight: float
    score_is_taught: bool
    freeze: float
    userank: bool
    with_rank_gap: bool


def default_crits(opt: Settings) -> dict[str, Criterion]:
    crits: dict[str, Criterion] = {"policy": NextPoints(opt.nstep, opt.board_size, opt.with_passes)}
    if opt.with_value:
        crits["value"] = GameResult(getattr(opt, "value_weight", 1))  # policy_gradient has none, and no use for it
    if opt.with_ownership:
        weight, share = opt.ownership_weight, TAUGHT_SCORE_SHARE if opt.score_is_taught else SCORE_SHARE
        crits |= {"ownership": Ownership(weight), "score": Score(share * weight, opt.board_size)}
    return crits


def build_policy_model(opt: Settings) -> tuple[nn.Module, dict[str, Criterion]]:
    """Build the Go network that `--model_name` names, and return it with a dict of its loss functions.

    The dict's keys name the network's outputs in order: `policy`, then `value` with `--with_value`, then `ownership`
    and `score` with `--with_ownership`.
    """
    planes = opt.num_planes  # first, since asking for them gives the sample to a script that has named no data
    residual = re.fullmatch(r"resnet(?:-(\d+)x([1-9]\d*))?(-sym)?", opt.model_name)
    if not residual and (opt.blocks or opt.channels):
        raise BundleError(f"--blocks and --channels apply only to a resnet, not to {opt.model_name}")
    if opt.freeze and opt.model_name != KATAGO:
        raise BundleError(f"--freeze applies only to a KataGo network, not to {opt.model_name}")
    require_memory(opt.nstep * opt.board_size**2 * TRAINED_WEIGHT, f"--nstep {opt.nstep}")
    if opt.model_function is not None:
        made = opt.model_function(opt)
        return made if isinstance(made, tuple) else (made, default_crits(opt))
    model: Any
    more = {"with_value": True} if opt.with_value else {}  # blueprints hold only what differs from the default
    if opt.with_ownership:
        if opt.model_name == DARKFOREST:
            raise BundleError(f"{DARKFOREST} has no head for --with_ownership: use a resnet")
        more["with_ownership"] = True
    if residual:
        blocks, channels = opt.blocks or int(residual[1] or 6), opt.channels or int(residual[2] or 64)
        if residual[3] and channels % SYMMETRIES:
            raise BundleError(f"{opt.model_name} needs --channels in multiples of {SYMMETRIES}, not {channels}")
        weights = channels * (9 * (2 * blocks * channels + planes) + opt.nstep) + blocks * BLOCK_OVERHEAD
        require_memory(TRAINED_WEIGHT * weights, f"a resnet of --blocks {blocks} and --channels {channels}")
        more |= {"symmetric": True} if residual[3] else {}
        model = build("go.resnet", planes=planes, nstep=opt.nstep, blocks=blocks, channels=channels, **more)
    elif opt.model_name == KATAGO:
        layout = opt.katago_layout
        if not (opt.feature_type.startswith(KATAGO) and opt.with_ownership and opt.nstep == 1):
            raise BundleError(
                "a KataGo network keeps its own --feature_type, its heads for value and ownership, and --nstep 1"
            )
        model = build("go.katago", planes=planes, layout=layout)
        model.freeze(opt.freeze, learns_inputs=opt.userank or opt.with_rank_gap)
    elif opt.model_name == DARKFOREST:
        if opt.with_passes:
            raise BundleError(f"--with_passes needs a logit for the pass, which {DARKFOREST} lacks: use a resnet")
        model = build("go.darkforest", planes=planes, nstep=opt.nstep, **more)
    else:
        raise BundleError(
            f"unknown --model_name {opt.model_name!r}: use resnet-BLOCKSxCHANNELS[-sym] (such as resnet-6x64), "
            f"{DARKFOREST} or module:function"
        )
    model.trunk.use_bfloat16 = opt.bfloat16
    model.trunk.layout = torch.channels_last if opt.channels_last else torch.contiguous_format
    return model.to(memory_format=model.trunk.layout).train(), default_crits(opt)
