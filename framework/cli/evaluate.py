"""`moyo evaluate`."""

import dataclasses
from typing import Any, Literal

from framework.config.experience import WITH_SPACES, EnvOptions, RecordOptions
from framework.config.flags import Parser, flag, flags_of
from framework.config.run import DeviceOptions, RunOptions
from framework.errors import UsageError
from framework.tasks.games.kind import flags_of_kinds
from framework.tasks.resolver import OF_TASKS
from framework.tasks.task import task_of

OFFERED = (
    *("seed", "progress", "device", "nthread", "num_forward_models", "batchsize", "epoch_size_test"),
    *("datasource", "dataset_dir", "player", "min_time", "mix", "model_name", "encoder"),
    *("game", "simulations", *flags_of_kinds("loading"), *flags_of([EnvOptions])),
)


@dataclasses.dataclass
class GroupOptions:
    """Comparisons."""

    against: tuple[str, ...] = flag((), "also play these on the same episodes: random, module:function or a checkpoint")
    by: Literal["ply", "rank", "player", "handicap"] | None = flag(
        None, "on recorded positions, also give the metrics of each group"
    )


def run(argv: list[str]) -> dict[str, Any]:
    known = OF_TASKS | flags_of([RunOptions, DeviceOptions, RecordOptions, EnvOptions])
    flags = {name: dataclasses.replace(known[name], default=None) for name in OFFERED} | flags_of([GroupOptions])
    description = "Evaluate a checkpoint. Flags default to the values that it was trained with."
    parser = Parser(flags, prog="moyo evaluate", description=description)
    parser.add_checkpoint()
    parser.add_json()
    changes = parser.parse(argv)
    import numpy as np

    from framework.learning.metrics import finite  # these bring in torch, which --help must not wait for
    from framework.tasks import baselines
    from framework.tasks.evaluation import Evaluation
    from framework.tasks.games.groups import Groups
    from framework.tasks.jobs import agent_to_evaluate, evaluate_agent

    by, against, checkpoint = changes.pop("by", None), changes.pop("against", ()), changes.pop("checkpoint")
    agent = agent_to_evaluate(checkpoint, changes)
    if against and not (task_of(agent.opt).data in WITH_SPACES and agent.opt.env):
        raise UsageError("--against needs a checkpoint of an environment; in a game, use `moyo match`")
    others = [(name, baselines.baseline(name)) for name in against]
    if by is not None:
        overall = finite(evaluate_agent(agent, groups := Groups(agent, by)).test_errs)
        return {**overall, "groups": groups.report()}
    state = evaluate_agent(agent)
    if not state.test_returns:
        return finite(state.test_errs)
    ours = Evaluation(np.array(state.test_returns), agent.opt.seed)
    return finite(state.test_errs) | baselines.report(agent, ours, others)
