"""The kinds of job, and which one a user has asked for."""

from collections.abc import Set

from framework.config.defaults import Data, Values
from framework.config.stored import ORIGIN
from framework.errors import UsageError, suggestion
from framework.tasks.control import Control
from framework.tasks.games.policy_play import PolicyGames
from framework.tasks.games.records import GameRecords
from framework.tasks.games.self_play import Games
from framework.tasks.go.alphazero import GoAlphaZero
from framework.tasks.go.policy_play import GoPolicyGames
from framework.tasks.go.records import GoRecords
from framework.tasks.logs import Logs
from framework.tasks.offline import Offline
from framework.tasks.own_data import OwnData, OwnDataSet
from framework.tasks.task import Task
from framework.updates import rule_name, rules_for

SAMPLE_JOB, OWN_DATA, ENVIRONMENT, GAME, GO_GAME = GoRecords(), OwnData(), Control(), Games(), GoAlphaZero()
POLICY_GAME = PolicyGames()
# The first that is named counts.
TASKS: tuple[Task, ...] = (
    Offline(),
    Logs(),
    SAMPLE_JOB,
    GameRecords(),
    GoPolicyGames(),
    POLICY_GAME,
    GO_GAME,
    GAME,
    OwnDataSet(),
    ENVIRONMENT,
    OWN_DATA,
)
RECIPES = {name: recipe for task in (SAMPLE_JOB, *TASKS) for name, recipe in task.recipes.items()}
_ONLY_FOR_GO = SAMPLE_JOB.offered("supervised").keys() - OWN_DATA.offered("supervised").keys()
_ONLY_FOR_TURNS = POLICY_GAME.offered("ppo").keys() - ENVIRONMENT.offered("ppo").keys() - {"game", "userank"}


def stored_task(saved: Values) -> Task:
    name = saved[ORIGIN]["job"]
    for task in TASKS:
        if task.name == name:
            return task
    raise UsageError(f"this version of Moyo has no job {name!r}: upgrade it")


def choose_job(asked: Values, mentioned: Set[str], has_own_data: bool, takes_turns: bool) -> tuple[Task, str]:
    """The job and its algorithm. `mentioned` has the names of all the flags that the user has given."""
    recipe = _named_recipe(asked["recipe"]) if asked.get("recipe") else {}
    rule = rule_name(named) if (named := asked.get("optim") or recipe.get("optim")) else None
    if recipe.get("optim", rule) != rule:
        raise UsageError(f"--recipe {asked['recipe']} is for --optim {recipe['optim']}, not {rule}")
    task = next((task for task in TASKS if task.is_named(asked)), None)
    task = task or _without_named_data(asked, rule, has_own_data and mentioned.isdisjoint(_ONLY_FOR_GO))
    if task is ENVIRONMENT and rule in (None, *rules_for(POLICY_GAME.data)):
        task = POLICY_GAME if takes_turns or not mentioned.isdisjoint(_ONLY_FOR_TURNS) else task
    if recipe and asked["recipe"] not in task.recipes:
        fitting = f"; its recipes are {', '.join(task.recipes)}" if task.recipes else ", which has no recipes"
        raise UsageError(f"--recipe {asked['recipe']} does not fit {task.title}{fitting}")
    rule = rule or task.default_rule(asked)
    if rule not in rules_for(task.data):
        alike = [each for each in TASKS if each.source == task.source and task.data in Data.GAMES] or [task]
        rules = sorted({name for each in alike for name in rules_for(each.data)})
        raise UsageError(f"--{task.source} works with --optim {', '.join(rules)}, not {rule}")
    return task, rule


def _without_named_data(asked: Values, rule: str | None, has_own_data: bool) -> Task:
    """A script brings what the algorithm learns from. The bare command has the sample of Go games."""
    task: Task
    for task in (SAMPLE_JOB, ENVIRONMENT):
        if asked.get("recipe") in task.recipes and rule in (None, *rules_for(task.data)):
            return task
    if rule is None and asked.get("actor") == "q" and asked.get("sampling") != "replay":
        return ENVIRONMENT
    for task in (ENVIRONMENT, GAME):
        if rule in rules_for(task.data):
            return task
    return OWN_DATA if has_own_data else SAMPLE_JOB


def _named_recipe(name: str) -> Values:
    if name not in RECIPES:
        hint = suggestion(name, RECIPES) or f"; use one of {', '.join(RECIPES)}"
        raise UsageError(f"unknown --recipe {name!r}{hint}")
    return RECIPES[name]
