"""The built-in jobs."""

from framework.errors import UsageError, suggestion
from framework.tasks.control import Control
from framework.tasks.games import Games
from framework.tasks.go.alphazero import GoAlphaZero
from framework.tasks.go.records import GoRecords
from framework.tasks.go.self_play import SelfPlay
from framework.tasks.offline import Offline
from framework.tasks.task import Task, Values

TASKS = (SelfPlay(), Offline(), GoAlphaZero(), Games(), GoRecords(), Control())
RECIPES = {name: recipe for task in TASKS for name, recipe in task.recipes.items()}


def task_for(values: Values) -> Task:
    return next(task for task in TASKS if task.claims(values))


def named_recipe(name: str) -> Values:
    if name not in RECIPES:
        hint = suggestion(name, RECIPES) or f"; use one of {', '.join(RECIPES)}"
        raise UsageError(f"unknown --recipe {name!r}{hint}")
    return RECIPES[name]
