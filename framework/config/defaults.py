"""What a default may depend on: the kind of data, and facts that the flags alone do not tell."""

import enum
from collections.abc import Mapping
from typing import Any, NamedTuple

Values = Mapping[str, Any]


class Data(enum.Flag):
    """What a job learns from. An algorithm says which kinds it takes, and so does a flag that is not for all."""

    RECORDS = enum.auto()  # inputs with their targets
    EPISODES = enum.auto()  # recorded in an environment
    ENVIRONMENT = enum.auto()
    POLICY_PLAY = enum.auto()  # a game in which a policy plays itself, without search
    GAME = enum.auto()  # a game that can be searched
    GAMES = POLICY_PLAY | GAME
    ANY = RECORDS | EPISODES | ENVIRONMENT | GAMES


class Fact(enum.Enum):
    """Known once there is an agent or an environment. Each value is the phrase that `--help` uses."""

    CONTINUOUS = "with continuous actions"
    SEVERAL_AGENTS = "with several agents"
    COOPERATIVE = "with one player, or one team"
    SHORT_EPISODES = "under a time limit of at most 100 steps"
    # Both also hold for built-in models that have already learned without that normalization.
    RAW_OBSERVATIONS = "for models of your own"
    RAW_REWARDS = "for critics of your own"
    OWN_RULE = "with an update rule of your own"
    OWN_OPTIMIZER = "with an optimizer of your own"


Facts = Mapping[Fact, bool]

# For every algorithm, before its own `cases`. Normalization changes what a model is given and what it must return.
CASES: Mapping[Fact, Values] = {
    Fact.RAW_OBSERVATIONS: {"normalize_obs": False},
    Fact.RAW_REWARDS: {"normalize_reward": False},
    Fact.OWN_OPTIMIZER: {"schedule": "constant"},
}


class OpenDefault(NamedTuple):
    """The default of one flag, while it waits for facts. Of the cases that hold, the last one counts."""

    usual: Any
    cases: tuple[tuple[Fact, Any], ...]

    def is_known(self, facts: Facts) -> bool:
        return all(fact in facts for fact, _ in self.cases)

    def value(self, facts: Facts) -> Any:
        return next((value for fact, value in reversed(self.cases) if facts.get(fact)), self.usual)

    def __str__(self) -> str:
        return ", ".join([*(f"{value} {fact.value}" for fact, value in reversed(self.cases)), f"else {self.usual}"])
