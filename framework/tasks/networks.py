"""The models of a run that has Gymnasium's spaces: the algorithm's default ones, or the user's own."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial

import torch
from gymnasium import Space
from gymnasium.vector.utils import batch_space
from torch import nn

from bundles import Bundle
from bundles.control import Networks, OwnEncoder
from forward_models.spaces import space_tree
from forward_models.user_code import import_named
from framework.acting.action_codec import codec_for
from framework.acting.actor_keys import actor_keys, part_of
from framework.config.experience import NetworkOptions
from framework.config.options import Options, view
from framework.errors import UsageError
from framework.io.tensors import as_tensors
from framework.updates import rule_of

Models = Callable[[Networks, Options], dict[str, nn.Module]]


def new_bundle(opt: Options, observation_space: Space, action_space: Space, models: Models | None = None) -> Bundle:
    space_tree(observation_space)  # these two refuse a space that no network could be built for
    codec_for(action_space, torch.device("cpu"))
    encoder = view(opt, NetworkOptions).encoder
    if opt.model_name is None:
        make = partial(_own_encoder, encoder, opt) if encoder else None
        policy_space = part_of(observation_space, actor_keys(opt, observation_space))
        networks = Networks(observation_space, action_space, opt, make, policy_space)
        return Bundle((models or rule_of(opt).models)(networks, opt))
    if encoder:
        raise UsageError("--encoder is a part of the default networks, so it cannot be used with --model_name")
    function = import_named(opt.model_name, "--model_name", "opt", "observation_space", "action_space")
    made = function(opt, observation_space, action_space)
    return made if isinstance(made, Bundle) else Bundle(made)


def _own_encoder(name: str, opt: Options, observation_space: Space) -> OwnEncoder:
    (examples := batch_space(deepcopy(observation_space), 2)).seed(0)
    module = import_named(name, "--encoder", "opt", "observation_space")(opt, observation_space)
    return OwnEncoder(module, as_tensors(examples.sample()))
