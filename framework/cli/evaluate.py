"""`moyo evaluate`."""

import dataclasses
from typing import Any, Literal

from framework.config.experience import EnvOptions, RecordOptions
from framework.config.flags import Parser, flag, flags_of
from framework.config.run import DeviceOptions, RunOptions
from framework.tasks.games.kind import flags_of_kinds
from framework.tasks.resolver import OF_TASKS

OFFERED = (
    *("seed", "progress", "device", "nthread", "num_forward_models", "batchsize", "epoch_size_test"),
    *("datasource", "dataset_dir", "player", "min_time", "mix", "model_name", "encoder"),
    *("game", "simulations", *flags_of_kinds("loading"), *flags_of([EnvOptions])),
)


@dataclasses.dataclass
class GroupOptions:
    """Groups of recorded positions."""

    by: Literal["ply", "rank", "player", "handicap"] | None = flag(None, "also give the metrics of each group")


def run(argv: list[str]) -> dict[str, Any]:
    known = OF_TASKS | flags_of([RunOptions, DeviceOptions, RecordOptions, EnvOptions])
    flags = {name: dataclasses.replace(known[name], default=None) for name in OFFERED} | flags_of([GroupOptions])
    description = "Evaluate a checkpoint. Flags default to the values that it was trained with."
    parser = Parser(flags, prog="moyo evaluate", description=description)
    parser.add_checkpoint()
    parser.add_json()
    changes = parser.parse(argv)
    from framework.learning.metrics import finite  # these bring in torch, which --help must not wait for
    from framework.tasks.games.groups import Groups
    from framework.tasks.jobs import agent_to_evaluate, evaluate_agent, evaluate_checkpoint

    by, checkpoint = changes.pop("by", None), changes.pop("checkpoint")
    if by is None:
        return finite(evaluate_checkpoint(checkpoint, changes).test_errs)
    agent = agent_to_evaluate(checkpoint, changes)
    overall = finite(evaluate_agent(agent, groups := Groups(agent, by)).test_errs)
    return {**overall, "groups": groups.report()}
