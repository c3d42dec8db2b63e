"""The flags that every run has."""

from dataclasses import dataclass
from typing import Literal

from framework.config.flags import Trait, flag


@dataclass
class RunOptions:
    """The run."""

    optim: str = flag("supervised", "the update rule")
    actor: Literal["policy", "q"] = flag("policy", "the output that chooses actions")
    sampling: Literal["replay", "max", "random", "uniform"] = flag(
        "replay", "actions as recorded, greedy, drawn from the actor, or uniform over the legal ones"
    )
    recipe: str | None = flag(None, "a named set of tuned defaults")
    config: str | None = flag(None, "a TOML file of flags, for those that the command line lacks", Trait.PER_COMMAND)
    out: str | None = flag(None, "the run folder; a new one under runs/ by default", Trait.PER_COMMAND)
    seed: int = flag(0, "seeds the weights and the batches", ge=0, lt=2**63)
    seeds: int | None = flag(
        None, "run so many seeds, from --seed on, in subfolders of --out", Trait.FREE | Trait.YIELDS, gt=0, le=1024
    )
    resume: bool = flag(False, "continue the run in --out, or start it if it has not begun", Trait.PER_COMMAND)
    skip_training: bool = flag(False, "only test the best checkpoint of the run in --out", Trait.PER_COMMAND)
    init_from: str | None = flag(None, "a checkpoint whose matching models are the starting weights", Trait.LOCAL)
    progress: bool | None = flag(None, "show a progress bar; on by default in a terminal", Trait.PER_COMMAND)
    tracker: Literal["wandb", "mlflow"] | None = flag(
        None, "also send the options and metrics there", Trait.FREE | Trait.LOCAL | Trait.YIELDS
    )


@dataclass
class DeviceOptions:
    """Devices and threads."""

    device: str = flag("auto", "auto, cpu, cuda, cuda:N or mps", Trait.PER_COMMAND)
    nGPU: int = flag(
        1, "processes to start, one a GPU; with --device cpu, on the CPU", Trait.PER_COMMAND, ge=1, le=1024
    )
    nthread: int = flag(2, "worker threads; 0 does their work in the caller", Trait.FREE | Trait.LOCAL, ge=0, le=1024)
    compile: bool | None = flag(
        None, "compile the update and the acting step; on by default where the budget repays the wait", Trait.FREE
    )
    cuda_graphs: bool = flag(False, "--compile, and on a GPU replay the kernels as CUDA graphs", Trait.FREE)
    bfloat16: bool | None = flag(
        None, "train under autocast; a built-in Go network does by default, where it is native", Trait.YIELDS
    )
    num_forward_models: int | None = flag(None, "games or environments open at once", gt=0)


@dataclass
class EpochOptions:
    """Epochs and the budget."""

    epoch_size: int = flag(10_000, "samples in an epoch; on a Dataset or DataLoader, one pass by default", gt=0)
    maxepoch: int | None = flag(None, "the budget in epochs", Trait.FREE | Trait.BUDGET, gt=0)
    total_steps: int | None = flag(None, "the budget in samples", Trait.FREE | Trait.BUDGET, gt=0)
    max_seconds: float | None = flag(None, "the budget in time", Trait.FREE | Trait.BUDGET, gt=0)
    stop_at: float | None = flag(None, "stop when the --loss metric gets to this value", Trait.FREE)
    patience: int | None = flag(
        None, "stop after so many test passes with no new best", Trait.FREE | Trait.YIELDS, gt=0
    )
    loss: str | None = flag(None, "the test metric that picks the best checkpoint; the rule's first by default")
    maximize: bool | None = flag(None, "whether more of --loss is better; only a metric of your own needs it")
    test_every: int = flag(1, "epochs between test passes", Trait.FREE, gt=0)
    keep_every: int = flag(0, "epochs between kept snapshots; 0 keeps none", Trait.FREE, ge=0)
    checkpoint_seconds: float = flag(600.0, "seconds between saves within an epoch; 0 for none", Trait.FREE, ge=0)
    intermediate_step: int = flag(0, "training batches between log lines; 0 prints none", Trait.FREE, ge=0)


@dataclass
class OptimizerOptions:
    """The optimizer."""

    optimizer: str = flag(
        "adam", "sgd, adam, adamw, muon, rmsprop, adagrad, adadelta, adamax, nadam, radam or adafactor", Trait.OPTIMIZER
    )
    alpha: float = flag(1e-3, "the learning rate", Trait.OPTIMIZER | Trait.RATE, ge=0)
    schedule: Literal["constant", "linear", "cosine", "plateau"] = flag("constant", "how the learning rate falls")
    minlr: float = flag(0.0, "stop when the learning rate has fallen to this", Trait.FREE, ge=0)
    weight_decay: float = flag(0.0, "as the optimizer defines it", Trait.OPTIMIZER, ge=0)
    momentum: float = flag(0.0, "for sgd, rmsprop and muon, which takes 0 as 0.9", Trait.OPTIMIZER, ge=0, lt=1)
    optimizer_eps: float | None = flag(
        None, "the epsilon of adam and its kin; torch's by default", Trait.OPTIMIZER, gt=0
    )
    accumulate: int = flag(1, "batches whose gradients are averaged for one optimizer step", Trait.YIELDS, gt=0)
    ema: float | None = flag(
        None,
        "test and save a moving average of the weights, with this decay",
        Trait.OPTIMIZER | Trait.YIELDS,
        ge=0,
        lt=1,
    )
    max_grad_norm: float = flag(0.0, "clip the gradient of an update to this norm; 0 does not clip", ge=0)


COMMON = (RunOptions, DeviceOptions, EpochOptions, OptimizerOptions)
