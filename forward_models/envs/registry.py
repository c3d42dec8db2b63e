"""Finds an id that one of the Farama Foundation's packages registers when it is imported."""

from importlib import import_module
from importlib.util import find_spec

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, find_highest_version, get_env_id, parse_env_id

# A fixed list, since a saved run names its environment and must not choose the code that is imported.
PACKAGES = ("ale_py", "gymnasium_robotics", "minigrid", "highway_env", "miniworld", "miniwob", "shimmy")


def _registered(name: str) -> EnvSpec | None:
    try:
        namespace, short, version = parse_env_id(name)
    except gym.error.Error:
        return None
    version = find_highest_version(namespace, short) if version is None else version
    return gym.registry.get(get_env_id(namespace, short, version))


def spec_of(name: str) -> EnvSpec | None:
    """Imports the installed packages in turn, until one has registered it."""
    for package in PACKAGES:
        if _registered(name):
            break
        if find_spec(package):
            import_module(package)
    return _registered(name)
