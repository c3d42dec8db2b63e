"""Built-in networks carry a blueprint, plain data from which a checkpoint rebuilds them without running its code."""

import pkgutil
from typing import Any

from torch import nn

from bundles.errors import BundleError

# Checkpoints hold these names and their arguments, so both must stay valid.
NETWORKS = {
    "control.distributional": "bundles.distributional:DistributionalCritic",
    "control.network": "bundles.control:Network",
    "control.recurrent": "bundles.control:RecurrentNetwork",
    "control.temperature": "bundles.control:Temperature",
    "game.from_to": "bundles.from_to:FromToNetwork",
    "game.network": "bundles.games:GameNetwork",
    "go.critic": "bundles.go.networks:Critic",
    "go.darkforest": "bundles.go.networks:DarkForest",
    "go.katago": "bundles.go.katago.network:KataGoNetwork",
    "go.resnet": "bundles.go.networks:ResNet",
}


def build(network: str, **arguments: Any) -> nn.Module:
    if network not in NETWORKS:
        raise BundleError(f"this version of Moyo has no network {network!r}: upgrade it")
    model = pkgutil.resolve_name(NETWORKS[network])(**arguments)
    model.moyo_blueprint = {"network": network, **arguments}
    return model


def blueprint(model: nn.Module) -> dict[str, Any] | None:
    return getattr(model, "moyo_blueprint", None)


def key_with_heads(key: str, model: nn.Module) -> str:
    """A built-in network knows its outputs, so its key need name only the first of them."""
    heads = getattr(model, "moyo_heads", ())
    return ",".join(heads) if key in [",".join(heads[:count]) for count in range(1, len(heads))] else key
