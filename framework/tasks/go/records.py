"""What Go adds to the job for records: its recipes, its networks, its planes and the shipped sample."""

from collections.abc import Set
from contextlib import closing
from typing import TYPE_CHECKING, Any

from framework.config.defaults import Values
from framework.config.experience import SAMPLE
from framework.config.games import TeacherOptions
from framework.config.options import Options, chosen
from framework.errors import UsageError
from framework.tasks.games.options import GameRecordOptions
from framework.tasks.games.records import Records
from framework.tasks.go.options import SAMPLE_DIR, GoOptions
from framework.tasks.go.recipes import KATAGO, KEPT_VALUES, OWN_GAMES, OWN_TEACHER, RECIPES, recipe_for
from framework.tasks.go.task import GoTask, new_bundle

if TYPE_CHECKING:
    from forward_models import BatchedForwardModel, IndexedDataset
    from framework.agent import Agent

USUAL_SIZE = 19


class GoRecords(Records, GoTask):
    name = "go_records"
    title = "Go records"
    groups = (GameRecordOptions, TeacherOptions, GoOptions)
    recipes = RECIPES

    def folder(self, values: Values) -> str:
        is_shipped = values["datasource"] == SAMPLE and not values.get("dataset_dir")
        return SAMPLE_DIR if is_shipped else super().folder(values)

    def is_named(self, asked: Values) -> bool:
        """A missing data set is reported when it is opened."""
        if not asked.get("datasource"):
            return False
        return (self.held_game(asked) if self.exists(asked) else asked.get("game") or "go") == "go"

    def defaults(self, asked: Values) -> Values:
        return {"game": "go"}

    def default_recipe(self, asked: Values) -> Values:
        if asked.get("model_name") == KATAGO:
            return RECIPES[KATAGO] | {"recipe": KATAGO}
        darkforest = {name: value for name, value in RECIPES["darkforest"].items() if name != "datasource"}
        if asked.get("model_name") == darkforest["model_name"]:
            return darkforest | {"recipe": "darkforest"}
        if asked.get("datasource", SAMPLE) == SAMPLE:
            return RECIPES["small"] | {"recipe": "small"}
        return recipe_for(asked.get("device", "auto"))

    def wants_ownership(self, values: Values, start: Values) -> bool:
        return not start and values["datasource"] != SAMPLE and values["recipe"] in OWN_GAMES

    def fine_tunes(self, values: Values, decided: Set[str]) -> bool:
        return values["recipe"] != KATAGO and ("recipe" not in decided or values["recipe"] in (None, *OWN_GAMES))

    def implied(self, values: Values, decided: Set[str], start: Values) -> Values:
        implied = dict(super().implied(values, decided, start))
        if values["model_name"] == KATAGO and not values["teacher"]:
            implied |= OWN_TEACHER if values["teacher_value"] else {"teacher_policy": 0.0}
        if values["model_name"] == KATAGO and values["teacher_value"]:
            implied |= KEPT_VALUES
        so_far = {**values, **{name: value for name, value in implied.items() if name not in decided}}
        return {**implied, **self._against_confounds(so_far, decided, start)}

    def _against_confounds(self, values: Values, decided: Set[str], start: Values) -> Values:
        """In records, the komi and the handicap stand for the gap in rank, so a plain value learns them backwards."""
        is_katago = values["model_name"] == KATAGO
        if not values["with_value"] or (is_katago and values["teacher_value"] == 1):
            return {}
        implied = {"vary_komi": values["data_augmentation"] or "data_augmentation" not in decided}
        has_fixed_inputs = ":" in values["model_name"] or (start.get("with_value") and not is_katago)
        return implied if has_fixed_inputs else implied | {"with_rank_gap": True}

    def teacher_of(self, opt: Options) -> str | None:
        """A KataGo network knows more of the value than records do, so it is its own teacher in that."""
        if opt.model_name == KATAGO and not opt.teacher and (opt.teacher_policy or opt.teacher_value):
            return opt.init_from
        return super().teacher_of(opt)

    def restored(self, saved: Values, changes: Values) -> Values:
        """Other games may be on another board."""
        kept = super().restored(saved, changes)
        return kept if changes.get("datasource") in (None, saved["datasource"]) else {**kept, "board_size": None}

    def completed(self, values: Values) -> Values:
        if values["datasource"] == SAMPLE and not self.exists(values):
            raise UsageError("--dataset_dir needs --datasource, the name that was given to `moyo index`")
        if values["game"] != "go":
            raise UsageError(f"the data set {values['datasource']} holds games of go, not of {values['game']}")
        if values["vary_komi"] and not values["with_value"]:
            raise UsageError("--vary_komi requires --with_value")
        return {**super().completed(values), "board_size": values["board_size"] or self._size(values) or USUAL_SIZE}

    def _size(self, values: Values) -> int | None:
        """None if the data set holds other records."""
        if not self.exists(values):
            return USUAL_SIZE
        with closing(self.open(values)) as dataset:
            return None if (size := dataset.attribute("board_size")) is None else int(size)

    def records_title(self, opt: Options) -> str:
        return "Go records"

    def describe(self, opt: Options) -> str:
        if not self.exists(vars(opt)) or self._size(vars(opt)) != opt.board_size:
            return "the script's own Go records"
        if opt.dataset_dir != SAMPLE_DIR:
            return super().describe(opt)
        games = self.counts(opt)
        return f"the shipped sample of professional Go, {games}; for your own, see `moyo index` and --datasource"

    def repays_compiling(self, opt: Options) -> bool:
        return opt.recipe == "go-gpu"

    def check_data(self, opt: Options, bundle: Any, data: object) -> None:
        from bundles.blueprints import blueprint
        from forward_models import BatchedForwardModel

        super().check_data(opt, bundle, data)
        if opt.resume or isinstance(data, BatchedForwardModel) or any(map(blueprint, bundle.models.values())):
            return
        if self._size(vars(opt)) is None:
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

    def games(self, opt: Options, partition: str) -> "IndexedDataset":
        from forward_models.go.format import board_size

        if board_size(dataset := super().games(opt, partition)) != opt.board_size:
            raise UsageError(f"{dataset} has board size {board_size(dataset)}, but the run uses {opt.board_size}")
        return dataset

    def samples(self, opt: Options, dataset: "IndexedDataset", partition: str) -> "BatchedForwardModel":
        from forward_models.go import FMGo

        return FMGo(dataset, partition, opt)

    def callbacks(self, agent: "Agent") -> Any:
        opt = agent.opt
        planes = (opt.num_planes, opt.board_size, opt.board_size)
        trained_on = agent.actor.observation_shape or planes
        any_board = all(getattr(model, "takes_any_board", False) for model in agent.bundle.models.values())
        if trained_on != planes and not (any_board and trained_on[0] == opt.num_planes):
            raise UsageError(f"the checkpoint takes inputs of shape {trained_on}, but these Go planes have {planes}")
        return super().callbacks(agent)
