"""The resolver: it decides the value of every setting. From the weakest source to the strongest:

1. the defaults: each flag's, the algorithm's, the job's, and the algorithm's cases for this kind of data
2. the recipe
3. what --init_from brings, and what the job takes to follow from all the others
4. a script's `config=` file, and then its other keywords
5. the run that is resumed
6. a --config file on the command line, and then the command line itself

A default that depends on the agent, the spaces or the data is left at None, for config/settle.py to fill in.
"""

import dataclasses
import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from forward_models.user_code import Factory
from framework.comm.ranks import own_rank, seed_of_process
from framework.config import settle
from framework.config.defaults import CASES, Data, Fact, OpenDefault, Values
from framework.config.flags import Flag, Parser, Trait, aliases_of, flag_name, flags_of, flags_with, unknown_argument
from framework.config.options import Options, Origin, as_json
from framework.config.run import DeviceOptions, RunOptions
from framework.config.stored import ORIGIN, RENAMED
from framework.errors import UsageError
from framework.io.run_folder import agrees, named_folder, refuse_changes
from framework.tasks import option_sources as sources
from framework.tasks.registry import ENVIRONMENT, OWN_DATA, TASKS, choose_job, stored_task
from framework.tasks.task import Task
from framework.updates import rule_name, rules_for

OF_TASKS = {name: spec for task in TASKS for name, spec in flags_of(task.groups).items()}
DATA_FLAGS = {task.source: OF_TASKS[task.source] for task in TASKS}
# Which flags exist depends on the job and the algorithm, so these are read first.
DECIDING = flags_of([RunOptions, DeviceOptions]) | DATA_FLAGS | {"dataset_dir": OF_TASKS["dataset_dir"]}


class Request(NamedTuple):
    """All that the user has said."""

    argv: Sequence[str]
    keywords: Values = {}
    own_flags: Mapping[str, Flag] = {}
    has_own_data: bool = False  # if none is named; a script may, and a command cannot
    takes_turns: bool = False  # whether what seemed to be an environment is a game
    job_has_changed: bool = False  # then the defaults in a printed file are those of another job


class Resolver:
    """Making one reads the sources and chooses the job. `options` then checks what was asked, and settles it."""

    def __init__(self, request: Request) -> None:
        self._request, own = request, request.own_flags
        self.aliases = aliases_of(own)
        keywords = sources.unalias(request.keywords, self.aliases)
        deciding = {name: spec for name, spec in DECIDING.items() if name not in own}
        early = Parser(deciding, aliases=self.aliases, add_help=False).split(request.argv)[0]
        self._files = [sources.read_config(each.get("config"), self.aliases) for each in (keywords, early)]
        if request.job_has_changed:
            self._files = [file.without_defaults() for file in self._files]
        before_argv = {**self._files[0].values, **keywords, **self._files[1].values}
        self.asked = _converted({name: x for name, x in (before_argv | early).items() if name in deciding}, deciding)
        self._saved = sources.saved_run(self.asked)
        if self._saved:
            self.task, self.rule = stored_task(self._saved), self._saved["optim"]
        else:
            mentioned = {*before_argv, *(flag_name(word) for word in request.argv if word.startswith("--"))}
            self.task, self.rule = choose_job(
                self.asked, mentioned - own.keys(), request.has_own_data, request.takes_turns
            )
        self._ours = self.task.flags(self.rule)
        for name in own:
            if name in self._ours:
                raise UsageError(
                    f"--{name} is already a flag: set its default with a keyword, or rename yours. "
                    f"A run that was saved with yours has it as {RENAMED.format(name)}"
                )
        self._flags = self._ours | dict(own)
        self.offered = self.task.offered(self.rule) | dict(own)
        given, rest = Parser(self.offered, aliases=self.aliases, add_help=False).split(request.argv)
        self._unknown = [*rest[:1], *(f"--{name}" for name in before_argv if name not in self.offered)]
        self._keywords, self._given = (_converted(layer, self.offered) for layer in (keywords, given))
        self._script_file, self._argv_file = map(self._file_values, self._files)
        self._decided = {**self._script_file, **self._keywords, **self._argv_file, **self._given}
        self._settle_defaults()

    def _file_values(self, file: sources.Config) -> dict[str, Any]:
        """A run's None is a value where the flag takes one, and otherwise says that it was left open."""
        known = {name: value for name, value in file.values.items() if name in self.offered}
        return _converted({n: x for n, x in known.items() if x is not None or self.offered[n].takes_none}, self.offered)

    def _settle_defaults(self) -> None:
        """All that is weaker than what the user has said."""
        task, rule = self.task, self.rule
        self._start = {} if self._saved else sources.from_checkpoint(task, rule, self.asked.get("init_from"))
        ours = {name: value for name, value in self._decided.items() if name in self._ours}
        asked = self._saved or self._start | ours
        named = self.asked.get("recipe") if not self._saved else None
        self._recipe = self._offered_of(task.recipes[named]) if named else {}
        self._defaults = _defaults(task, rule, asked)
        if not (named or self._saved):
            self._defaults.append(self._offered_of(task.default_recipe(asked)))
        self._implied: Values = {}
        if not self._saved:
            values = self._merged(self._user_layers())
            implied = task.implied({name: values[name] for name in self._ours}, ours.keys(), self._start)
            self._implied = {name: value for name, value in self._offered_of(implied).items() if name not in ours}

    def _offered_of(self, values: Values) -> dict[str, Any]:
        return {name: value for name, value in values.items() if name in self.offered and name in self._ours}

    def _user_layers(self) -> list[Values]:
        script, argv = [self._script_file, self._keywords], [self._argv_file, self._given]
        if not self._saved:
            return [*script, *argv]
        saved = sources.from_saved(self._saved, self._flags)
        for name, value in self._keywords.items():
            if isinstance(value, dict | Factory) and as_json(value) == saved.get(name):  # it may hold what JSON cannot
                saved[name] = value
        return [saved, *script, *argv] if self._keywords_are_orders else [*script, saved, *argv]

    @property
    def _keywords_are_orders(self) -> bool:
        """Beside these two, keywords are meant for this very call and not as defaults."""
        return bool(self._keywords.get("resume") or self._keywords.get("skip_training"))

    def _merged(self, user_layers: Sequence[Values]) -> dict[str, Any]:
        layers = [*self._defaults, self._recipe, self._start, self._implied, *user_layers, {"optim": self.rule}]
        return sources.merge(self._flags, layers)

    def _open_defaults(self, user_layers: Sequence[Values]) -> dict[str, OpenDefault]:
        stronger = (self._recipe, self._start, self._implied, *user_layers)
        taken = {name for layer in stronger for name, value in layer.items() if value is not None}
        found = _open_defaults(self.task, self.rule, sources.merge(self._ours, self._defaults))
        return {name: default for name, default in found.items() if name not in taken}

    def shown_defaults(self) -> dict[str, Any]:
        """What each flag would be without the command line's value for it."""
        layers = self._user_layers()[:-1]
        return self._merged(layers) | self._open_defaults(layers)

    def options(self) -> Options:
        self._check_sources()
        layers = self._user_layers()
        open_defaults = self._open_defaults(layers)
        values = self._merged(layers) | dict.fromkeys(open_defaults)
        for name, value in values.items():
            if value is dataclasses.MISSING:
                raise UsageError(f"--{name} is required")
        for name in flags_with(self._ours, Trait.OUTPUT):
            if values[name] and not values["skip_training"]:
                raise UsageError(f"--{name} is for evaluation: add --skip_training, or use `moyo evaluate`")
        if values["seeds"]:
            values |= seed_of_process()
        opt = _options(self.task, self._ours, values, open_defaults, self._unchosen(values))
        if self.task is OWN_DATA and not self._saved:
            settle.allow_sample(opt, partial(_change_job, _picklable(self._request)._replace(has_own_data=False)))
        if self.task is ENVIRONMENT and not self._saved and self.rule in rules_for(Data.POLICY_PLAY):
            settle.allow_self_play(opt, partial(_change_job, _picklable(self._request)._replace(takes_turns=True)))
        return opt

    def _check_sources(self) -> None:
        run = next((file.run for file in self._files if file.run), None)
        if run is OWN_DATA and not self._request.has_own_data:
            raise UsageError("--config names a run on a script's own data: give it to that script")
        if self._unknown:
            raise _refusal(self._unknown[0], self.task, self.rule, self.offered)
        if self.asked.get("resume") and self._saved:
            orders = self._decided if self._keywords_are_orders else self._argv_file | self._given
            refuse_changes(orders, self._saved, named_folder(self.asked["out"]), _traits(self._ours, self._flags))
            self._warn_of_overruled(orders)
        code = flags_with(self._ours, Trait.CODE)
        toml = [self._script_file, self._argv_file]
        trusted = [{} if file.run else values for file, values in zip(self._files, toml, strict=True)]
        named = {**trusted[0], **self._keywords, **trusted[1], **self._given}
        for untrusted in (self._start, *(file.values for file in self._files if file.run)):
            sources.require_named(untrusted, named, code)
        repeated = {name: value for name, value in named.items() if value == self._saved.get(name)}
        sources.require_named(self._saved, repeated | trusted[1] | self._given, code)

    def _warn_of_overruled(self, orders: Values) -> None:
        """No error, since the run may have begun with a flag that beat the keyword."""
        saved = sources.from_saved(self._saved, self._flags)
        for name, value in (self._script_file | self._keywords).items():
            if name in orders or name not in saved or value is None:
                continue
            if not agrees(value, self._saved[name]):
                kept = f"the resumed run keeps {name}={saved[name]!r}, where the script has {value!r}"
                warnings.warn(f"{kept}. To ask for a change, give --{name}", stacklevel=1)

    def _unchosen(self, values: Values) -> set[str]:
        """A stored run or a printed file has a value for every flag, and so says which of them were defaults."""
        if self._saved:
            return set(self._saved[ORIGIN]["unchosen"]) - self._given.keys()
        unchosen = self._ours.keys() - self._decided.keys() - self._recipe.keys()
        for file in self._files:
            kept = {name for name, value in file.unchosen.items() if name in self._ours and values[name] == value}
            unchosen |= kept - self._keywords.keys() - self._given.keys()
        return unchosen


def restore_options(saved: Values, changes: Values) -> Options:
    """The options of a checkpoint, with the `changes` of a command or of `load_agent`."""
    task, rule = stored_task(saved), saved["optim"]
    flags, offered = task.flags(rule), task.offered(rule)
    changes = sources.unalias(changes, aliases_of(saved))
    for name in changes:
        if name not in offered:
            raise _refusal(f"--{name}", task, rule, offered)
    kept = sources.from_saved({**task.restored(saved, changes), "init_from": None, "compile": None}, flags)
    values = sources.merge(flags, [kept, changes])
    usual = sources.merge(flags, _defaults(task, rule, kept))
    open_defaults = {name: each for name, each in _open_defaults(task, rule, usual).items() if values[name] is None}
    return _options(task, flags, values, open_defaults, set(saved[ORIGIN]["unchosen"]) - changes.keys())


def _converted(layer: Values, flags: Mapping[str, Flag]) -> dict[str, Any]:
    values = {name: flags[name].convert(value) for name, value in layer.items() if name in flags}
    if values.get("optim"):
        values["optim"] = rule_name(values["optim"])
    return values


def _defaults(task: Task, rule: str, asked: Values) -> list[Values]:
    algorithm, offered, flags = rules_for(task.data)[rule], task.offered(rule), task.flags(rule)
    return [
        {name: value for name, value in algorithm.defaults.items() if name in offered},
        {name: value for name, value in task.defaults(asked).items() if name in flags},
        algorithm.cases.get(task.data, {}),
    ]


def _open_defaults(task: Task, rule: str, usual: Values) -> dict[str, OpenDefault]:
    """The defaults that a fact would change, if it turned out to hold."""
    rows = [*CASES.items(), *rules_for(task.data)[rule].cases.items()]
    possible = [(fact, row) for fact, row in rows if isinstance(fact, Fact) and fact not in task.ruled_out]
    found = {}
    for name in task.offered(rule):
        cases = tuple((fact, row[name]) for fact, row in possible if name in row)
        if any(value != usual[name] for _, value in cases):
            found[name] = OpenDefault(usual[name], cases)
    return found


def _options(
    task: Task, ours: Mapping[str, Flag], values: Values, open_defaults: Mapping[str, OpenDefault], unchosen: set[str]
) -> Options:
    if values["resume"] and values["skip_training"]:
        raise UsageError("--resume and --skip_training exclude each other")
    if (values["sampling"] == "replay") != (task.data in Data.RECORDS | Data.EPISODES):
        raise UsageError(
            f"--optim {values['optim']} cannot use --sampling {values['sampling']} here: "
            "replay is for recorded data, and the others are for environments"
        )
    looked_up = task.completed({name: values[name] for name in ours})
    values = {**values, **{name: value for name, value in looked_up.items() if values[name] is None}}
    if own_rank():  # each rank plays a whole evaluation alone, so only one need show it
        values |= {name: ours[name].default for name in flags_with(ours, Trait.OUTPUT)}
    blank = frozenset(name for name in ours if values[name] is None)
    defaults = {name: values[name] for name in ours if name in unchosen or name in open_defaults}
    return task.options_class(Origin(task, _traits(ours, values), defaults, blank, open_defaults), **values)


def _traits(ours: Mapping[str, Flag], names: Mapping[str, object]) -> dict[str, Trait]:
    """A script's own flag, such as `num_workers`, may change where another job's flag of that name may."""
    lenient = {name: spec.traits & (Trait.FREE | Trait.LOCAL) for name, spec in OF_TASKS.items()}
    own = {name: Trait.SCRIPT | lenient.get(name, Trait.NONE) for name in names if name not in ours}
    return {name: spec.traits for name, spec in ours.items()} | own


def _picklable(request: Request) -> Request:
    """`opt` will keep it, and a script's dataclass may be local to a function."""
    own = {name: dataclasses.replace(spec, group=object) for name, spec in request.own_flags.items()}
    return request._replace(own_flags=own)


def _change_job(request: Request, opt: Options) -> None:
    """The script has turned out to have no data of its own, or its environment to be a game."""
    settle.change_job(opt, Resolver(request._replace(job_has_changed=True)).options())


def _refusal(word: str, task: Task, rule: str, flags: Mapping[str, Flag]) -> UsageError:
    name = aliases_of(flags).get(flag_name(word), flag_name(word))
    if word.startswith("--") and name not in flags:
        if rules := [other for other in rules_for(task.data) if name in task.offered(other)]:
            return UsageError(f"--optim {rule} ignores --{name}, which is for {', '.join(rules)}")
        jobs = [job.title for job in TASKS if any(name in job.offered(other) for other in rules_for(job.data))]
        if jobs:
            others = ", ".join(dict.fromkeys(jobs))
            return UsageError(f"--optim {rule} on {task.title} ignores --{name}, which is for {others}")
    return unknown_argument(word, flags)
