"""The job of a script that brings its own records or loader, and its own models."""

from typing import Any, NoReturn

from framework.config.defaults import Data, Values
from framework.config.experience import DATASET_DIR, DataSetOptions
from framework.config.options import Options
from framework.errors import UsageError
from framework.tasks.task import Task

_NEEDS_SCRIPT = "only its script knows the data and the models of this run: use that, with --resume or --skip_training"


class OwnData(Task):
    name = "own_data"
    title = "a script's own data"
    source = "datasource"
    data = Data.RECORDS
    groups: tuple[type, ...] = ()
    usual_rule = "supervised"

    def is_named(self, asked: Values) -> bool:
        return False

    def defaults(self, asked: Values) -> Values:
        return {"maxepoch": 4, "epoch_size": None, "epoch_size_test": None}  # the data tells these two

    def describe(self, opt: Options) -> str:
        return "the script's own data"

    def new_agent(self, opt: Options) -> NoReturn:
        raise UsageError(_NEEDS_SCRIPT)

    def callbacks(self, agent: Any) -> NoReturn:
        raise UsageError(_NEEDS_SCRIPT)

    def named_bundle(self, opt: Options, checkpoint: Values) -> NoReturn:
        raise UsageError(_NEEDS_SCRIPT)


class OwnDataSet(OwnData):
    """--datasource names a data set that holds other records than games."""

    name = "own_data_set"
    groups = (DataSetOptions,)

    def is_named(self, asked: Values) -> bool:
        return bool(asked.get("datasource"))

    def completed(self, values: Values) -> Values:
        return {"dataset_dir": DATASET_DIR}

    def describe(self, opt: Options) -> str:
        return f"the data set {opt.datasource}"

    def new_agent(self, opt: Options) -> NoReturn:
        raise UsageError(
            f"the data set {opt.datasource} does not hold games: make it with `moyo index`, "
            "or train on it in a script that has the models"
        )
