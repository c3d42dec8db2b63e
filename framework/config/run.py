"""The flags that every run has."""

from dataclasses import dataclass
from typing import Literal

from framework.config.defaults import Data
from framework.config.flags import Trait, flag

_OF_OPTIMIZER = Trait.OPTIMIZER | Trait.SOFT


@dataclass
class RunOptions:
    """The run."""

    optim: str = flag("supervised", "the algorithm, such as ppo, sac or double_q_learning")
    actor: Literal["policy", "q"] = flag("policy", "the model that chooses actions", only=~Data.GAME)
    sampling: Literal["replay", "max", "random", "uniform"] = flag(
        "replay",
        "how actions are chosen in training: as recorded, greedily, sampled from the actor, or uniformly",
        only=~Data.GAME,
    )
    recipe: str | None = flag(None, "a named set of hyperparameters, which other flags override")
    config: str | None = flag(None, "a TOML file of flags, or a run folder for that run's settings", Trait.PER_COMMAND)
    print_config: bool = flag(False, "print the settings as TOML for --config, and stop", Trait.PER_COMMAND)
    out: str | None = flag(None, "the run folder; a new one under runs/ by default", Trait.PER_COMMAND)
    seed: int = flag(0, "the random seed of the weights, the batches and the environments", ge=0, lt=2**63)
    seeds: int | None = flag(
        None,
        "train this many seeds, starting at --seed, in subfolders of --out",
        Trait.FREE,
        gt=0,
        le=1024,
    )
    resume: bool = flag(False, "continue the run in --out, or start it if it has not begun", Trait.PER_COMMAND)
    skip_training: bool = flag(False, "only evaluate the best checkpoint of the run in --out", Trait.PER_COMMAND)
    init_from: str | None = flag(None, "start from the weights of this checkpoint", Trait.LOCAL)
    progress: bool | None = flag(None, "show a progress bar; on by default in a terminal", Trait.PER_COMMAND)
    quiet: bool = flag(False, "print only warnings and errors", Trait.PER_COMMAND)
    tracker: Literal["wandb", "mlflow"] | None = flag(
        None, "also log to this experiment tracker", Trait.FREE | Trait.LOCAL
    )


@dataclass
class DeviceOptions:
    """Devices and threads."""

    device: str = flag("auto", "auto, cpu, cuda, cuda:N or mps", Trait.PER_COMMAND)
    nGPU: int = flag(
        1,
        "the number of processes, each with one GPU, or on the CPU with --device cpu",
        Trait.PER_COMMAND,
        ge=1,
        le=1024,
    )
    nthread: int = flag(
        2,
        "threads that load data or step environments; 0 uses the main thread",
        Trait.FREE | Trait.LOCAL | Trait.SOFT,
        only=~Data.GAMES,
        ge=0,
        le=1024,
    )
    compile: bool | None = flag(
        None, "compile the update and the choice of actions; on by default in long RL runs", Trait.FREE
    )
    cuda_graphs: bool = flag(False, "--compile, and on a GPU replay the kernels as CUDA graphs", Trait.FREE)
    bfloat16: bool | None = flag(
        None, "train in mixed precision; on by default for the networks of games and Atari, if the hardware supports it"
    )
    num_forward_models: int | None = flag(
        None, "the number of parallel environments, or of games that are read at once", Trait.SOFT, gt=0
    )


@dataclass
class EpochOptions:
    """Epochs and the budget."""

    epoch_size: int = flag(
        10_000, "samples or environment steps between evaluations; one pass over your own data by default", gt=0
    )
    maxepoch: int | None = flag(None, "stop after this many epochs", Trait.FREE | Trait.BUDGET, gt=0)
    total_steps: int | None = flag(
        None, "stop after this many samples or environment steps", Trait.FREE | Trait.BUDGET, gt=0
    )
    max_seconds: float | None = flag(None, "stop after this many seconds of training", Trait.FREE | Trait.BUDGET, gt=0)
    stop_at: float | None = flag(None, "stop when the --loss metric reaches this value", Trait.FREE)
    patience: int | None = flag(None, "stop early after this many evaluations without improvement", Trait.FREE, gt=0)
    loss: str | None = flag(None, "the test metric that selects the best checkpoint, such as return or policy")
    maximize: bool | None = flag(None, "whether a higher --loss metric is better; only a metric of your own needs it")
    test_every: int = flag(1, "epochs between evaluations", Trait.FREE, gt=0)
    keep_every: int = flag(0, "also keep a checkpoint once in this many epochs; 0 keeps none", Trait.FREE, ge=0)
    checkpoint_seconds: float = flag(600.0, "seconds between saves within an epoch; 0 for none", Trait.FREE, ge=0)
    intermediate_step: int = flag(0, "training batches between log lines; 0 prints none", Trait.FREE, ge=0)


@dataclass
class OptimizerOptions:
    """The optimizer."""

    optimizer: str = flag(
        "adam", "sgd, adam, adamw, muon, rmsprop, adagrad, adadelta, adamax, nadam, radam or adafactor", _OF_OPTIMIZER
    )
    alpha: float = flag(1e-3, "the learning rate", _OF_OPTIMIZER | Trait.RATE, ge=0)
    schedule: Literal["constant", "linear", "cosine", "plateau"] = flag(
        "constant", "the schedule of the learning rate", Trait.SOFT
    )
    minlr: float = flag(0.0, "stop when the learning rate has fallen to this", Trait.FREE, ge=0)
    weight_decay: float = flag(0.0, "the optimizer's weight decay", _OF_OPTIMIZER, ge=0)
    momentum: float = flag(
        0.0, "the momentum of sgd, rmsprop and muon; for muon, 0 means 0.9", _OF_OPTIMIZER, ge=0, lt=1
    )
    optimizer_eps: float | None = flag(
        None, "the epsilon of adaptive optimizers such as adam; torch's by default", _OF_OPTIMIZER, gt=0
    )
    accumulate: int = flag(1, "accumulate the gradients of this many batches for each optimizer step", gt=0)
    ema: float | None = flag(
        None,
        "evaluate and save an exponential moving average of the weights, with this decay",
        Trait.OPTIMIZER,
        ge=0,
        lt=1,
    )
    max_grad_norm: float = flag(0.0, "clip the gradient of an update to this norm; 0 does not clip", Trait.TUNING, ge=0)


COMMON = (RunOptions, DeviceOptions, EpochOptions, OptimizerOptions)
