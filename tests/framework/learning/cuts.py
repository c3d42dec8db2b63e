"""One data set of sequences, the losses that people write for it, and a run on any cut of it."""

import json
import sys

import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, TensorDataset

import framework as rl
from framework.comm.ranks import own_rank

ROWS = 13
random = torch.Generator().manual_seed(0)
X, LABELS = torch.randn(ROWS, 3, 6, generator=random), torch.randint(4, (ROWS, 6), generator=random)
Y = LABELS.masked_fill(torch.arange(6) >= torch.tensor([0, 0, 6, 1, 5, 2, 6, 3, 1, 0, 4, 6, 0])[:, None], -100)


def masked(output, target):
    known = target >= 0
    return (F.cross_entropy(output, target, reduction="none") * known).sum() / known.sum()


def floored(output, target):
    return F.cross_entropy(output, target, reduction="sum") / (target >= 0).sum().clamp(min=1)


def in_place(output, target):
    loss = F.cross_entropy(output, target)
    loss += 0.1 * output.square().mean()
    loss *= 2
    return loss


CE = nn.CrossEntropyLoss()
LOSSES = {
    "ignored": nn.CrossEntropyLoss(),
    "weighted": nn.CrossEntropyLoss(torch.tensor([0.0, 1, 2, 9]), label_smoothing=0.1),
    "flattened": lambda output, target: F.nll_loss(output.log_softmax(1).mT.flatten(0, 1), target.flatten()),
    "masked": masked,
    "floored": floored,
    "over a mean": lambda output, target: (output[:, 0].square() * (target >= 0)).mean() / (target >= 0).float().mean(),
    "picked": lambda output, target: F.mse_loss(output[:, 0][target >= 0], target[target >= 0].float()),
    "summed": nn.CrossEntropyLoss(reduction="sum"),
    "halved sum": lambda output, target: output.square().sum() / 2,
    "sum of shares": lambda output, target: (output.square() / len(output)).sum(),
    "two terms": lambda output, target: F.cross_entropy(output, target) + 0.1 * output.square().mean() + 1,
    "in place": in_place,
    "loop over rows": lambda output, target: sum(row.square().mean() for row in output) / len(output),
    "skipped term": lambda output, target: output.square().mean() + (CE(output, target) if (target >= 0).any() else 0),
    "zero if empty": lambda output, target: (
        CE(output, target) if (target >= 0).any() else torch.zeros((), requires_grad=True)
    ),
    "branches": lambda output, target: output.square().mean() if len(output) % 2 else (output * output).mean(),
    "mean of means": lambda output, target: output.square().mean(0).mean(),
    "divided twice": lambda output, target: output.square().sum() / 6 / len(output),
    "stacked": lambda output, target: 1 - torch.stack([CE(output, target), output.mean()]).mean(),
    "mean and sum": lambda output, target: torch.add(CE(output, target), output.abs().sum(), alpha=0.01),
    "checkpointed": lambda output, target: checkpoint(masked, output, target, use_reentrant=False),
    "compiled": torch.compile(masked, fullgraph=True),
}


def outcome(loss, batches, learning_rate=0.1, **options):
    """After one optimizer step on all the rows: the weights, and the metrics of training and of the evaluation."""
    opt = rl.parse_options([], maxepoch=1, accumulate=len(batches), device="cpu", **options)
    torch.manual_seed(0)
    model, loader = nn.Conv1d(3, 4, 1), DataLoader(TensorDataset(X, Y), batch_sampler=batches)
    agent = rl.Agent(rl.Bundle(model, LOSSES[loss]), opt, optimizer=lambda p: torch.optim.SGD(p, lr=learning_rate))

    def log(state):
        target = state.sample["a"]
        state.log("input", state.sample["s"].mean())
        state.log("label", target[target >= 0].float().mean(), weight=(target >= 0).sum())

    state = rl.run_rl(agent, {"forward_model_generator": lambda *_: loader, "onSample": log})
    weights = dict(enumerate(nn.utils.parameters_to_vector(model.parameters()).tolist()))
    return (
        {f"weight {n}": each for n, each in weights.items()}
        | state.errs
        | {f"test {name}": value for name, value in state.test_errs.items()}
    )


WHOLE = [list(range(ROWS))]
CUTS = {"whole": WHOLE, "uneven": [[0, 1], [2, 3, 4, 5, 6], [7], [8, 9, 10, 11, 12]]}

if __name__ == "__main__":
    from framework.capture import backends
    from framework.capture.program import interpreted

    backends.for_cpu = lambda graph, *_: interpreted(graph)
    found = {
        f"{loss}, {cut}, {compiled}": outcome(loss, CUTS[cut], nGPU=int(sys.argv[1]), compile=compiled)
        for loss in ("ignored", "weighted", "summed", "two terms", "skipped term", "branches")
        for cut in CUTS
        for compiled in ([False] if loss == "skipped term" else [False, True])
    }
    if not own_rank():
        with open("found.json", "w") as file:
            json.dump(found, file)
