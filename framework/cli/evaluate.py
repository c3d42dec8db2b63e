"""`moyo evaluate`."""

import dataclasses
from typing import Any

from framework.config.experience import EnvOptions, NetworkOptions, RecordOptions
from framework.config.flags import Parser, flags_of
from framework.config.games import GameOptions
from framework.config.run import DeviceOptions, RunOptions
from framework.tasks.go.options import GoOptions, GoRecordOptions

OFFERED = (
    *("seed", "progress", "device", "nthread", "num_forward_models", "batchsize", "epoch_size_test"),
    *("datasource", "dataset_dir", "player", "feature_type", "model_name", "encoder", "game", "simulations"),
    *flags_of([EnvOptions]),
)


def run(argv: list[str]) -> dict[str, Any]:
    known = flags_of([RunOptions, DeviceOptions, RecordOptions, GoRecordOptions, GoOptions, EnvOptions])
    known = flags_of([NetworkOptions, GameOptions]) | known
    flags = {name: dataclasses.replace(known[name], default=None) for name in OFFERED}
    description = "Evaluate a checkpoint. Flags default to the values that it was trained with."
    parser = Parser(flags, prog="moyo evaluate", description=description)
    parser.add_checkpoint()
    parser.add_json()
    changes = parser.parse(argv)
    from framework.learning.metrics import finite  # these bring in torch, which --help must not wait for
    from framework.tasks.jobs import evaluate_checkpoint

    return finite(evaluate_checkpoint(changes.pop("checkpoint"), changes).test_errs)
