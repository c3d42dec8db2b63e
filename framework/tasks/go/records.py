"""The job for recorded Go."""

import shlex
from collections.abc import Set
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from framework.config.defaults import Data, Values
from framework.config.experience import DATASET_DIR, SAMPLE
from framework.config.options import Options, chosen
from framework.errors import UsageError
from framework.tasks.go.options import SAMPLE_DIR, GoOptions, GoRecordOptions
from framework.tasks.go.recipes import FINE_TUNING, OWN_GAMES, RECIPES, recipe_for
from framework.tasks.go.task import GoTask, new_bundle

if TYPE_CHECKING:
    from forward_models import IndexedDataset
    from framework.agent import Agent

USUAL_SIZE = 19
PARTITIONS = {"train": "training", "test": "test"}


class GoRecords(GoTask):
    name = "go_records"
    title = "Go records"
    source = "datasource"
    data = Data.RECORDS
    groups = (GoRecordOptions, GoOptions)
    usual_rule = "supervised"
    recipes = RECIPES

    def is_named(self, asked: Values) -> bool:
        """A missing data set is reported when it is opened."""
        return bool(asked.get("datasource")) and _board_size(asked) is not None

    def default_recipe(self, asked: Values) -> Values:
        darkforest = {name: value for name, value in RECIPES["darkforest"].items() if name != "datasource"}
        if asked.get("model_name") == darkforest["model_name"]:
            return darkforest | {"recipe": "darkforest"}
        if asked.get("datasource", SAMPLE) == SAMPLE:
            return RECIPES["small"] | {"recipe": "small"}
        return recipe_for(asked.get("device", "auto"))

    def wants_ownership(self, values: Values, start: Values) -> bool:
        return not start and values["datasource"] != SAMPLE and values["recipe"] in OWN_GAMES

    def implied(self, values: Values, decided: Set[str], start: Values) -> Values:
        fine_tunes = start and ("recipe" not in decided or values["recipe"] in (None, *OWN_GAMES))
        rate = {"alpha": FINE_TUNING * values["alpha"]} if fine_tunes else {}
        return {**super().implied(values, decided, start), **rate}

    def restored(self, saved: Values, changes: Values) -> Values:
        """Other data need not be in the folder of the training data, nor have its player."""
        same_data = changes.get("datasource", saved["datasource"]) == saved["datasource"]
        return saved if same_data else {**saved, "dataset_dir": None, "player": None}

    def completed(self, values: Values) -> Values:
        super().completed(values)
        if values["datasource"] == SAMPLE and not _training_file(values).exists():
            raise UsageError("--dataset_dir needs --datasource, the name that was given to `moyo index`")
        return {"dataset_dir": _folder(values), "board_size": values["board_size"] or _board_size(values) or USUAL_SIZE}

    def describe(self, opt: Options) -> str:
        if not _training_file(vars(opt)).exists() or _board_size(vars(opt)) != opt.board_size:
            return "the script's own Go records"
        files = {partition: Path(opt.dataset_dir, f"{opt.datasource}_{partition}.h5") for partition in PARTITIONS}
        counts = (
            f"{len(open_games(opt, name)):,} {PARTITIONS[name]}" for name in files if files[name].expanduser().exists()
        )
        games = f"{' and '.join(counts)} games"
        if opt.dataset_dir != SAMPLE_DIR:
            return f"the Go records {opt.datasource} in {shlex.quote(opt.dataset_dir)}, {games}"
        return f"the shipped sample of professional Go, {games}; for your own, see `moyo index` and --datasource"

    def repays_compiling(self, opt: Options) -> bool:
        return opt.recipe == "go-gpu"

    def check_data(self, opt: Options, bundle: Any, data: object) -> None:
        from bundles.blueprints import blueprint
        from forward_models import BatchedForwardModel

        if opt.resume or isinstance(data, BatchedForwardModel) or any(map(blueprint, bundle.models.values())):
            return
        if _board_size(vars(opt)) is None:
            raise UsageError(
                f"the data set {opt.datasource} did not exist when the options were settled, and they are those of Go: "
                "write it before parse_options"
            )
        if not chosen(opt, "datasource"):
            raise UsageError(
                "the script brings its own data and models, but was given a flag or a recipe of Go records: "
                "leave that out, or name the games with --datasource"
            )

    def new_agent(self, opt: Options) -> "Agent":
        from framework.agent import Agent

        if opt.actor != "policy":
            raise UsageError(f"Go records train a policy, so --actor {opt.actor} cannot be used with them")
        return Agent(new_bundle(opt), opt)

    def callbacks(self, agent: "Agent") -> Any:
        from forward_models.go import FMGo

        opt = agent.opt
        planes = (opt.num_planes, opt.board_size, opt.board_size)
        if (trained_on := agent.actor.observation_shape) not in (None, planes):
            raise UsageError(f"the checkpoint takes inputs of shape {trained_on}, but these Go planes have {planes}")
        return {
            "forward_model_init": lambda partition: open_games(opt, partition),
            "forward_model_generator": lambda dataset, partition: FMGo(dataset, partition, opt),
        }


def _folder(values: Values) -> str:
    return values.get("dataset_dir") or (SAMPLE_DIR if values["datasource"] == SAMPLE else DATASET_DIR)


def _training_file(values: Values) -> Path:
    return Path(_folder(values), f"{values['datasource']}_train.h5").expanduser()


def _board_size(values: Values) -> int | None:
    """None if the data set holds other records than games."""
    if not (path := _training_file(values)).exists():
        return USUAL_SIZE
    from forward_models import IndexedDataset

    with closing(IndexedDataset([path.stem], path.parent)) as dataset:
        return None if (size := dataset.attribute("board_size")) is None else int(size)


def open_games(opt: Options, partition: str) -> "IndexedDataset":
    from forward_models import IndexedDataset
    from forward_models.go.model import board_size

    dataset = IndexedDataset([f"{opt.datasource}_{partition}"], opt.dataset_dir)
    if board_size(dataset) != opt.board_size:
        raise UsageError(f"{dataset} has board size {board_size(dataset)}, but the run uses {opt.board_size}")
    return dataset
