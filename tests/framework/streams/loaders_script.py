"""Trains on each kind of loader in so many ranks, and prints what came of it."""

import contextlib
import faulthandler
import json
import signal
import sys
from functools import partial

import torch
from torch.utils.data import DataLoader, DistributedSampler
from torchmetrics.classification import MulticlassAUROC

import framework as rl
from framework.comm.ranks import own_rank
from tests.helpers import same_weights
from tests.toy_data import A, S, Streamed, fit, model, noisy_loader, one_cycle, rows, trained

RANKS = int(sys.argv[1])
METRICS = {"rows": lambda output, target: len(target), "auc": MulticlassAUROC(2)}
OWN = {"optimizer": partial(torch.optim.SGD, momentum=0.9), "scheduler": one_cycle, "accumulate": 2, "ema": 0.5}
run = partial(fit, make=partial(model, 0), metrics=METRICS, nGPU=RANKS, **OWN)
LOADERS = {
    "shuffled": lambda: DataLoader(rows(), 13, shuffle=True, generator=torch.Generator().manual_seed(0)),
    "plain": rows,
    "shuffled in a worker": lambda: DataLoader(rows(), 13, shuffle=True, num_workers=1),
    "workers": lambda: DataLoader(rows(), 7, num_workers=1),
    "iterable": lambda: DataLoader(Streamed(), 9),
    "batched": lambda: DataLoader(list(zip(S.split(9), A.split(9), strict=True)), None),
    "one batch": lambda: DataLoader(rows(), 64),
    "distributed": lambda: DataLoader(rows(), 8 // RANKS, sampler=DistributedSampler(rows(), RANKS, own_rank())),
}

if __name__ == "__main__":
    faulthandler.dump_traceback_later(240, exit=True)  # a hang then says where it is
    found = {}
    for name, make in LOADERS.items():
        state = run(make(), make())
        found[name] = [state.test_errs, torch.nn.utils.parameters_to_vector(trained(state).parameters()).tolist()]

    seen = []
    state = run(DataLoader(rows(), 8, shuffle=True), None, {"onSample": lambda state: seen.append(state.sample["s"])})
    found["train"] = state.errs["rows"]
    found["seen"] = torch.cat(seen[:7])[:, 0].tolist()

    with contextlib.suppress(KeyboardInterrupt):
        stop = {"onUpdate": lambda state: state.step == 9 and signal.raise_signal(signal.SIGTERM)}
        run(noisy_loader(), rows(), stop, make=model, out=f"cut{RANKS}")
    resumed = run(noisy_loader(), rows(), make=model, out=f"cut{RANKS}", resume=True)
    straight = run(noisy_loader(), rows(), make=model)
    found["resumes"] = same_weights(trained(resumed), trained(straight)) and resumed.errs == straight.errs

    try:
        run(type("Sharded", (Streamed,), {"__iter__": lambda _: iter(rows()[own_rank() :: RANKS])})())
    except rl.UsageError as error:
        found["sharded"] = str(error)
    with open(f"{RANKS}-{own_rank()}.json", "w") as file:
        json.dump(found, file)
