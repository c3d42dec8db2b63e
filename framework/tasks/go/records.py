"""The built-in job for recorded Go. A script that trains on records of its own has these flags too."""

import shlex
from collections.abc import Set
from pathlib import Path
from typing import TYPE_CHECKING, Any

from framework.config.experience import RecordOptions
from framework.config.flags import Flag, flags_of
from framework.config.options import Options
from framework.config.run import COMMON
from framework.errors import UsageError
from framework.tasks.go.options import SAMPLE, SAMPLE_DIR, GoOptions, GoRecordOptions
from framework.tasks.go.recipes import FINE_TUNING, OWN_GAMES, RECIPES, recipe_for
from framework.tasks.go.task import GoTask, new_bundle
from framework.tasks.task import Values

if TYPE_CHECKING:
    from forward_models import IndexedDataset
    from framework.agent import Agent


class GoRecords(GoTask):
    source, recorded, rules, recipes = "datasource", True, ("supervised",), RECIPES
    groups = (RecordOptions, GoRecordOptions, GoOptions)

    def claims(self, values: Values) -> bool:
        if values.get("optim"):
            return values["optim"] in self.rules
        sampling = values.get("sampling", "max" if values.get("actor") == "q" else "replay")
        return sampling == "replay" and not values.get("env")

    def default_recipe(self, values: Values) -> Values:
        return {} if values.get("datasource", SAMPLE) == SAMPLE else recipe_for(values.get("device", "auto"))

    def flags(self, rule: str) -> dict[str, Flag]:
        return flags_of([*COMMON, *self.groups])  # the rule adds none

    def defaults(self, rule: str, values: Values, recipe: Values) -> list[Values]:
        return [recipe or RECIPES["small"]]

    def wants_ownership(self, values: Values, start: Values, by_command: bool) -> bool:
        """Not in a script, which would not expect further outputs of `build_policy_model`."""
        return by_command and not start and values["datasource"] != SAMPLE and values["recipe"] in OWN_GAMES

    def implied(self, values: Values, decided: Set[str], start: Values, by_command: bool) -> Values:
        fine_tunes = by_command and start and values["recipe"] in (None, *OWN_GAMES)
        rate = {"alpha": FINE_TUNING * values["alpha"]} if fine_tunes else {}
        return {**super().implied(values, decided, start, by_command), **rate}

    def restored(self, saved: Values, changes: Values) -> Values:
        """Other data need not be in the folder of the training data, nor have its player."""
        same_data = changes.get("datasource", saved["datasource"]) == saved["datasource"]
        return saved if same_data else {**saved, "dataset_dir": None, "player": None}

    def complete(self, opt: Options) -> None:
        super().complete(opt)
        if opt.dataset_dir is None:
            opt.dataset_dir = SAMPLE_DIR if opt.datasource == SAMPLE else "./dataset"
        elif opt.datasource == SAMPLE and not Path(opt.dataset_dir, f"{SAMPLE}_train.h5").exists():
            raise UsageError("--dataset_dir needs --datasource, the name that was given to `moyo index`")
        if opt.board_size is None:
            from forward_models import IndexedDataset

            # A missing data set is reported when it is opened; a script may never open it.
            name = f"{opt.datasource}_train"
            exists = Path(opt.dataset_dir, f"{name}.h5").expanduser().exists()
            opt.board_size = int((exists and IndexedDataset([name], opt.dataset_dir).attribute("board_size")) or 19)

    def introduction(self, opt: Options) -> str:
        train, test = (len(open_games(opt, partition)) for partition in ("train", "test"))
        games = f"{train:,} training and {test:,} test games"
        if opt.dataset_dir != SAMPLE_DIR:
            return f"Training {opt.model_name} on {opt.datasource} in {shlex.quote(opt.dataset_dir)}: {games}."
        return (
            f"Training {opt.model_name} on the shipped sample of professional games: {games}.\nTo use your own, "
            "run `moyo index FOLDER_OR_ARCHIVE... --datasource NAME`, then add `--datasource NAME` here."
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


def open_games(opt: Options, partition: str) -> "IndexedDataset":
    from forward_models import IndexedDataset
    from forward_models.go.model import board_size

    dataset = IndexedDataset([f"{opt.datasource}_{partition}"], opt.dataset_dir)
    if board_size(dataset) != opt.board_size:
        raise UsageError(f"{dataset} has board size {board_size(dataset)}, but the run uses {opt.board_size}")
    return dataset
