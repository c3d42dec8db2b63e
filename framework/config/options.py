"""The settings that every run has, and `opt`, the flat view of all those in use."""

import json
import shlex
from dataclasses import dataclass
from enum import Enum
from numbers import Real
from types import SimpleNamespace
from typing import Any, Literal

from framework.comm.ranks import under_torchrun
from framework.config.flags import flag
from framework.errors import suggestion

BEST = "best.safetensors"  # what --out stands for where a checkpoint is wanted
BUDGETS = ("maxepoch", "total_steps", "max_seconds")
TRACES = ("csv", "video", "record", "render")  # what an evaluation can leave or show
# Never taken from a saved run: they say what one command does, and where.
PER_COMMAND = ("out", "resume", "skip_training", "config", "progress", "device", "nGPU", *TRACES)
# Any other change would make a resumed run another experiment, or be overridden by the saved state.
FREE_ON_RESUME = (
    *PER_COMMAND,
    *(*BUDGETS, "stop_at", "minlr"),
    *("nthread", "nprocess", "num_workers", "worker_timeout", "dataset_dir", "compile", "cuda_graphs"),
    *("test_every", "keep_every", "intermediate_step", "checkpoint_seconds"),
)
CODE_FLAGS = ("model_name", "feature_type", "env")  # those that may name a module to import


class Options(SimpleNamespace):
    """Every setting in use, as an attribute. A callback may change one while the run goes on."""

    # Not settings themselves: the command that gave these, and the names of the script's own flags.
    __slots__ = ("command_line", "extra_flags")

    def __reduce__(self) -> Any:
        return type(self), (), (vars(self), {"extra_flags": self.extra_flags})

    def built_in(self, name: str, default: Any = None) -> Any:
        """A flag that only some jobs have. In the others, a script may have its own of that name."""
        return default if name in (self.extra_flags or ()) else vars(self).get(name, default)

    def __getattr__(self, name: str) -> Any:
        if name in Options.__slots__:
            return None
        raise AttributeError(f"this run has no option {name!r}{suggestion(name, vars(self))}")

    def to_dict(self) -> dict[str, Any]:
        """The settings as plain JSON values."""
        return json.loads(
            json.dumps(vars(self), default=lambda value: value.value if isinstance(value, Enum) else str(value))
        )

    def scalars(self) -> dict[str, Any]:
        """The settings whose changes a checkpoint keeps, and workers follow."""
        return {name: value for name, value in vars(self).items() if isinstance(value, Real | str | None)}

    def portable(self) -> dict[str, Any]:
        """`to_dict`, made to mean the same when it is read from another working folder."""
        return self.to_dict()

    def how_to_resume(self, folder: object) -> str:
        if under_torchrun():
            return f"run the same torchrun command, with {shlex.join(['--out', str(folder), '--resume'])}"
        if not self.command_line:
            return f"run it again with the options resume=True, out={str(folder)!r}"
        more = [*([] if self.out else ["--out", str(folder)]), *([] if self.resume else ["--resume"])]
        return shlex.join([*self.command_line, *more])


@dataclass
class RunOptions:
    """The run."""

    optim: str = flag("supervised", "the update rule")
    actor: Literal["policy", "q"] = flag("policy", "the output that chooses actions")
    sampling: Literal["replay", "max", "random", "uniform"] = flag(
        "replay", "actions as recorded, greedy, drawn from the actor, or uniform over the legal ones"
    )
    recipe: str | None = flag(None, "a named set of tuned defaults")
    config: str | None = flag(None, "a TOML file of flags; it beats the recipe, and the command line beats it")
    out: str | None = flag(None, "the run folder; a new one under runs/ by default")
    seed: int = flag(0, "seeds the weights and the batches", ge=0, lt=2**63)
    resume: bool = flag(False, "continue the run in --out with its options, or start it if it has not begun")
    skip_training: bool = flag(False, "only test the best checkpoint of the run in --out")
    init_from: str | None = flag(None, "a checkpoint whose matching models are the starting weights")
    progress: bool | None = flag(None, "show a progress bar; on by default in a terminal")


@dataclass
class DeviceOptions:
    """Devices and threads."""

    device: str = flag("auto", "auto, cpu, cuda, cuda:N or mps")
    nGPU: int = flag(1, "processes to start, one a GPU; with --device cpu, on the CPU", ge=1)
    nthread: int = flag(2, "worker threads; 0 does their work in the caller", ge=0)
    compile: bool = flag(False, "train the models through torch.compile, after a warm-up of up to a few minutes")
    cuda_graphs: bool = flag(False, "--compile, and on a GPU replay the kernels as CUDA graphs")
    num_forward_models: int | None = flag(None, "games or environments open at once", gt=0)


@dataclass
class EpochOptions:
    """Epochs and the budget."""

    epoch_size: int = flag(10_000, "samples in an epoch", gt=0)
    maxepoch: int | None = flag(None, "the budget in epochs", gt=0)
    total_steps: int | None = flag(None, "the budget in samples", gt=0)
    max_seconds: float | None = flag(None, "the budget in time", gt=0)
    stop_at: float | None = flag(None, "stop when the --loss metric gets to this value")
    loss: str | None = flag(None, "the test metric that picks the best checkpoint; the rule's first by default")
    maximize: bool | None = flag(None, "whether more of --loss is better; only a metric of your own needs it")
    test_every: int = flag(1, "epochs between test passes", gt=0)
    keep_every: int = flag(0, "epochs between kept snapshots; 0 keeps none", ge=0)
    checkpoint_seconds: float = flag(600.0, "seconds between saves within an epoch; 0 saves only after each", ge=0)
    intermediate_step: int = flag(0, "training batches between log lines; 0 prints none", ge=0)


@dataclass
class OptimizerOptions:
    """The optimizer."""

    optimizer: str = flag(
        "adam", "sgd, adam, adamw, muon, rmsprop, adagrad, adadelta, adamax, nadam, radam or adafactor"
    )
    alpha: float = flag(1e-3, "the learning rate", ge=0)
    schedule: Literal["constant", "linear", "cosine", "plateau"] = flag("constant", "how the learning rate falls")
    minlr: float = flag(0.0, "stop when the learning rate has fallen to this", ge=0)
    weight_decay: float = flag(0.0, "as the optimizer defines it", ge=0)
    momentum: float = flag(0.0, "for sgd, rmsprop and muon, which takes 0 as 0.9", ge=0, lt=1)
    optimizer_eps: float | None = flag(None, "the ε in the denominator of adam and its kin; torch's by default", gt=0)
    max_grad_norm: float = flag(0.0, "clip the gradient of an update to this norm; 0 does not clip", ge=0)
