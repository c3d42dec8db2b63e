"""A network file of KataGo's as a checkpoint: that of a run on records with `--model_name katago`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch

from bundles.errors import BundleError
from bundles.go.growth import PLANES_OF_VALUE
from bundles.go.katago import MODEL_NAME, NUMBERS, PLANES, reader
from bundles.go.katago.network import KataGoNetwork
from bundles.scaling import Scaling
from framework.config.experience import SAMPLE
from framework.config.stored import ORIGIN
from framework.errors import UsageError
from framework.tasks.go.recipes import RECIPES
from framework.tasks.go.records import USUAL_SIZE, GoRecords

INPUTS = PLANES + NUMBERS + PLANES_OF_VALUE

recognizes = reader.is_network


def _options(header: reader.Header) -> dict[str, Any]:
    network = {"feature_type": "katago-strict" if header.is_strict else "katago", "board_size": USUAL_SIZE}
    network |= {"model_name": MODEL_NAME, "with_passes": True, "with_value": True, "with_ownership": True}
    origin = {"job": GoRecords.name, "script_flags": [], "unchosen": [], "source": header.name}
    usual = {name: flag.default for name, flag in GoRecords().flags("supervised").items()}
    test = {name: RECIPES[MODEL_NAME][name] for name in ("optim", "batchsize", "epoch_size_test")}
    return usual | test | network | {"game": "go", "datasource": SAMPLE, "sampling": "replay", ORIGIN: origin}


def _model(contents: reader.Contents) -> dict[str, Any]:
    name = KataGoNetwork.stem_weight
    stem = torch.nn.functional.pad(contents.weights[name], (0, PLANES_OF_VALUE))
    return {
        "blueprint": {"network": "go.katago", "planes": INPUTS, "layout": contents.layout},
        "weights": contents.weights | {name: stem},
        "scaling": Scaling().state_dict(),
    }


def load(path: Path, names: Iterable[str]) -> dict[str, Any]:
    """At least the named parts, as far as such a file has them. The weights are read only if they are asked for."""
    shape = INPUTS, USUAL_SIZE, USUAL_SIZE
    actor = {"spaces": [], "observation_shape": shape, "regression": False}
    parts = {"crits": {}, "reward_scaling": Scaling().state_dict(), "actor": actor}
    try:
        if "models" not in names:
            return parts | {"options": _options(reader.read_header(path))}
        contents = reader.read(path)
    except BundleError as error:
        raise UsageError(str(error)) from None
    models = {",".join(KataGoNetwork.moyo_heads): _model(contents)}
    return parts | {"options": _options(contents.header), "models": models}
