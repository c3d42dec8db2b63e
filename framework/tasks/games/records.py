"""The job for recorded games."""

import itertools
import pkgutil
import shlex
from collections.abc import Set
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from forward_models.protocol import ForwardModelError
from framework.config.defaults import Data, Values
from framework.config.experience import DATASET_DIR, NetworkOptions
from framework.config.games import GameInputOptions, TeacherOptions
from framework.config.options import Options
from framework.errors import UsageError
from framework.tasks.games.kind import kind_of
from framework.tasks.games.options import GameRecordOptions
from framework.tasks.games.task import GameTask
from framework.tasks.task import Task

if TYPE_CHECKING:
    from forward_models import BatchedForwardModel, IndexedDataset
    from framework.agent import Agent
    from framework.streams.teacher import Teacher

PARTITIONS = {"train": "training", "test": "test"}
FINE_TUNING = 0.125  # of the rate, with --init_from: the full one would first undo much of what was learned
# Records have conventions, such as Othello's first move, which symmetries hide. Those pay only where positions repeat.
PLENTY = 2_000_000  # moves, about the default budget
DEFAULTS = {
    "optimizer": "muon",
    "alpha": 0.006,
    "weight_decay": 0.05,
    "schedule": "linear",
    "batchsize": 128,
    "nthread": 1,
    "epoch_size": None,  # the data tells
    "maxepoch": 8,
}


def file_names(values: Values, folder: str, partition: str) -> list[str]:
    """Commas separate the names of several data sets, unless one has that very name."""
    whole = values["datasource"]
    is_one = Path(folder, f"{whole}_train.h5").expanduser().exists()
    names = [whole] if is_one else [name.strip() for name in whole.split(",") if name.strip()] or [whole]
    if len(set(names)) < len(names):
        raise UsageError(f"--datasource {whole} names a data set twice: use --mix to give it a larger share")
    return [f"{name}_{partition}" for name in names]


class Records(Task):
    """What the jobs on the records of all games share."""

    source = "datasource"
    data = Data.RECORDS
    usual_rule = "supervised"

    def folder(self, values: Values) -> str:
        return values.get("dataset_dir") or DATASET_DIR

    def exists(self, values: Values, partition: str = "train") -> bool:
        folder = Path(self.folder(values)).expanduser()
        return all((folder / f"{name}.h5").exists() for name in file_names(values, str(folder), partition))

    def open(self, values: Values, partition: str = "train") -> "IndexedDataset":
        from forward_models import IndexedDataset

        return IndexedDataset(file_names(values, self.folder(values), partition), self.folder(values))

    def held_game(self, asked: Values) -> str | None:
        """That of the data set, which must exist. None if it holds other records than games."""
        from forward_models.records.data_sets import game_of

        with closing(self.open(asked)) as dataset:
            return game_of(dataset)

    def fine_tunes(self, values: Values, decided: Set[str]) -> bool:
        return True

    def implied(self, values: Values, decided: Set[str], start: Values) -> Values:
        rate = {"alpha": FINE_TUNING * values["alpha"]} if start and self.fine_tunes(values, decided) else {}
        return {**super().implied(values, decided, start), **rate}

    def restored(self, saved: Values, changes: Values) -> Values:
        """Other data need not be in the folder of the training data, nor have its player."""
        if changes.get("datasource", saved["datasource"]) == saved["datasource"]:
            return saved
        return {**saved, "dataset_dir": None, "player": None, "min_time": None, "mix": ()}

    def completed(self, values: Values) -> Values:
        looked_up = {**super().completed(values), "dataset_dir": self.folder(values)}
        if values["game"] is None and self.exists(values):
            with closing(self.open(values)) as dataset:
                looked_up["game"] = _trusted_game(dataset, None)
        return looked_up

    def describe(self, opt: Options) -> str:
        return f"the {self.records_title(opt)} {opt.datasource} in {shlex.quote(opt.dataset_dir)}, {self.counts(opt)}"

    def records_title(self, opt: Options) -> str:
        return f"{opt.game} records"

    def counts(self, opt: Options) -> str:
        parts = []
        for partition in [partition for partition in PARTITIONS if self.exists(vars(opt), partition)]:
            with closing(self.open(vars(opt), partition)) as dataset:
                parts.append(f"{len(dataset):,} {PARTITIONS[partition]}")
        return f"{' and '.join(parts)} games"

    def games(self, opt: Options, partition: str) -> "IndexedDataset":
        """A partition, once it is known to fit the run."""
        _trusted_game(dataset := self.open(vars(opt), partition), opt.game)
        if partition == "train" and len(dataset.files()) > 1:
            with closing(self.open(vars(opt), "test")) as test:
                _refuse_overlap(dataset, test, opt.game)
        return dataset

    def samples(self, opt: Options, dataset: "IndexedDataset", partition: str) -> "BatchedForwardModel":
        from forward_models import FMGames

        return FMGames(dataset, partition, opt)

    def check_data(self, opt: Options, bundle: Any, data: object) -> None:
        from forward_models.records.samples import RecordedSamples

        if (teacher := self.teacher_of(opt)) and not isinstance(data, RecordedSamples):
            raise UsageError(
                f"the teacher {teacher} needs the positions of FMGo or FMGames, and not a {type(data).__name__}; "
                "--teacher_policy 0 --teacher_value 0 trains without it"
            )

    def teacher_of(self, opt: Options) -> str | None:
        return opt.teacher if opt.teacher_policy or opt.teacher_value else None

    def open_teacher(self, name: str, agent: "Agent") -> "Teacher":
        """By name, since opening a checkpoint needs the list of all jobs, this one included."""
        return pkgutil.resolve_name("framework.tasks.games.teacher:open_teacher")(name, agent)

    def callbacks(self, agent: "Agent") -> Any:
        return {
            "forward_model_init": lambda partition: self.games(agent.opt, partition),
            "forward_model_generator": lambda dataset, partition: self.samples(agent.opt, dataset, partition),
        }


def _trusted_game(dataset: "IndexedDataset", named: str | None) -> str:
    from forward_models.records.data_sets import trusted_game

    try:
        return trusted_game(dataset, named)
    except ForwardModelError as error:
        raise UsageError(str(error)) from None


def _refuse_overlap(train: "IndexedDataset", test: "IndexedDataset", game: str) -> None:
    """A game's side depends on --test_fraction, or on its file where that has decided it."""
    from forward_models.records.details import moves_of

    format = kind_of(game).record_format(game, {}).for_data_set(train)
    held_out = set(map(format.fingerprint, moves_of(test, format)))
    if shared := sum(format.fingerprint(record) in held_out for record in moves_of(train, format)):
        raise UsageError(
            f"{shared:,} games are held out in one of the data sets and trained on in another: "
            "index them with the same --test_fraction, or into one data set"
        )


class GameRecords(Records, GameTask):
    name = "game_records"
    title = "the records of a game other than Go"
    groups = (GameRecordOptions, TeacherOptions, GameInputOptions, NetworkOptions)

    def is_named(self, asked: Values) -> bool:
        """A missing data set is reported when it is opened."""
        return bool(asked.get("datasource") and (self.held_game(asked) if self.exists(asked) else asked.get("game")))

    def defaults(self, asked: Values) -> Values:
        game = asked.get("game") or (self.held_game(asked) if self.exists(asked) else None)
        return {**DEFAULTS, "data_augmentation": not self._has_plenty(asked), **kind_of(game).record_defaults}

    def _has_plenty(self, asked: Values) -> bool:
        if not self.exists(asked):
            return False
        from forward_models.records.details import BLOCK  # it brings in h5py

        with closing(self.open(asked)) as dataset:
            blocks = (dataset.column("moves", start, start + BLOCK) for start in range(0, len(dataset), BLOCK))
            return any(total >= PLENTY for total in itertools.accumulate(sum(map(len, block)) for block in blocks))

    def describe(self, opt: Options) -> str:
        import numpy as np

        from forward_models.records.details import column

        lacks_results = False
        if self.exists(vars(opt)):
            with closing(self.open(vars(opt))) as dataset:
                lacks_results = bool(np.isnan(column(dataset, "outcome", float, np.float32)).all())
        return super().describe(opt) + ("; none has a result to teach the value" if lacks_results else "")

    def new_agent(self, opt: Options) -> "Agent":
        self.games(opt, "train").close()
        return super().new_agent(opt)

    def criteria(self, opt: Options, models: Values) -> Any:
        from framework.tasks.games.networks import record_crits

        return record_crits(opt, [name for key in models for name in key.split(",")])
