"""The built-in job for a controller's log."""

import shlex
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from framework.config.defaults import Data, Values
from framework.config.experience import DATASET_DIR, ControlOptions, DataSetOptions, EnvOptions, NetworkOptions
from framework.config.options import Options, view
from framework.errors import UsageError
from framework.tasks.offline import Offline
from framework.updates import rule_name, rules_for

if TYPE_CHECKING:
    from forward_models import IndexedDataset
    from forward_models.data.episodes import HeldOut
    from forward_models.logs.columns import Columns
    from framework.agent import Agent

PARTITIONS = ("train", "test")


def _open(values: Values, *partitions: str) -> "IndexedDataset":
    from forward_models import IndexedDataset

    return IndexedDataset([f"{values['datasource']}_{each}" for each in partitions], _folder(values))


def _folder(values: Values) -> str:
    return values.get("dataset_dir") or DATASET_DIR


def _columns(opt: Options) -> "Columns":
    from forward_models.logs.data_sets import columns_of

    with closing(_open(vars(opt), *PARTITIONS)) as dataset:
        if (columns := columns_of(dataset)) is None:
            raise UsageError(f"{dataset} do not hold a log")
    return columns


class Logs(Offline):
    name = "log"
    title = "a log"
    source = "datasource"
    groups = (DataSetOptions, EnvOptions, ControlOptions, NetworkOptions)
    usual_rule = "iql"

    def is_named(self, asked: Values) -> bool:
        """A missing data set is reported when it is opened."""
        if not asked.get("datasource"):
            return False
        if not Path(_folder(asked), f"{asked['datasource']}_train.h5").expanduser().exists():
            rule = rule_name(asked.get("optim") or "supervised")
            return rule in rules_for(self.data) and rule not in rules_for(Data.RECORDS)
        from forward_models.logs.data_sets import columns_of

        with closing(_open(asked, "train")) as dataset:
            return columns_of(dataset) is not None

    def restored(self, saved: Values, changes: Values) -> Values:
        """Another log need not be in the same folder."""
        is_same = changes.get("datasource", saved["datasource"]) == saved["datasource"]
        return saved if is_same else {**saved, "dataset_dir": None}

    def completed(self, values: Values) -> Values:
        return {"dataset_dir": _folder(values), "atari": False}

    def describe(self, opt: Options) -> str:
        tests = f"in {opt.env}" if opt.env else "by an estimate on held-out episodes"
        return f"the log {opt.datasource} in {shlex.quote(opt.dataset_dir)}, evaluated {tests}"

    def new_agent(self, opt: Options) -> "Agent":
        from framework.streams.environments import as_simulator, spaces_of
        from framework.streams.named_envs import NamedEnvs

        columns = _columns(opt)
        if opt.env:
            with closing(as_simulator(NamedEnvs(opt.env, view(opt, EnvOptions))(None, "test"))) as env:
                return self._agent_for(opt, *spaces_of(env))
        agent = self._agent_for(opt, columns.observation_space, columns.action_space)
        agent.actor.columns = columns
        return agent

    def episodes(self, agent: "Agent") -> "HeldOut":
        from forward_models.data.episodes import HeldOut
        from forward_models.logs.data_sets import in_spaces, in_terms_of, read_episodes

        opt, actor, columns, parts = agent.opt, agent.actor, _columns(agent.opt), []
        name = f"the log {opt.datasource}"
        for partitions in [PARTITIONS] if opt.env else [[each] for each in PARTITIONS]:
            with closing(_open(vars(opt), *partitions)) as dataset:
                if not (episodes := read_episodes(dataset)):
                    raise UsageError(
                        f"{dataset} has no episode with a step to learn from: index more episodes, "
                        "or the same ones with --replace and another --test_fraction or --episode_column"
                    )
            if actor.columns is not None:
                parts.append(in_terms_of(actor.columns, columns, episodes, name))
            elif actor.observation_space is not None and actor.action_space is not None:
                parts.append(in_spaces(actor.observation_space, actor.action_space, columns, episodes, name))
        return HeldOut(parts[0], [] if opt.env else parts[1])
