"""Update rules: the algorithms, what they share, and how one is found by its name."""

import pkgutil
from importlib import import_module
from typing import Any

from framework.config.defaults import Data
from framework.config.options import Options, origin_of
from framework.errors import UsageError, suggestion
from framework.updates import algorithms
from framework.updates.rule import Rule


def _declared() -> list[type[Rule[Any]]]:
    modules = [
        import_module(f"{algorithms.__name__}.{file.name}") for file in pkgutil.iter_modules(algorithms.__path__)
    ]
    own = [member for module in modules for member in vars(module).values() if _is_rule_of(member, module.__name__)]
    return sorted(own, key=lambda rule: rule.name)


def _is_rule_of(member: object, module: str) -> bool:
    return isinstance(member, type) and member.__module__ == module and issubclass(member, Rule)


_DECLARED = _declared()
RULES = list(dict.fromkeys(rule.name for rule in _DECLARED))
OTHER_NAMES = {other: rule.name for rule in _DECLARED for other in vars(rule).get("other_names", ())}


def rule_name(name: str) -> str:
    name = OTHER_NAMES.get(name.lower(), name.lower())
    if name not in RULES:
        hint = suggestion(name, [*RULES, *OTHER_NAMES]) or f"; use one of {', '.join(RULES)}"
        raise UsageError(f"unknown --optim {name!r}{hint}")
    return name


def rules_for(data: Data) -> dict[str, type[Rule[Any]]]:
    """By name. `supervised` names one rule for records, and another for episodes."""
    return {rule.name: rule for rule in _DECLARED if data in rule.data}


def rules_named(name: str) -> list[type[Rule[Any]]]:
    return [rule for rule in _DECLARED if rule.name == name]


def rule_of(opt: Options) -> type[Rule[Any]]:
    return rules_for(origin_of(opt).job.data)[opt.optim]
