"""Runs KataGo's own program, for benchmarks and tests."""

import json
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from forward_models.go import notation
from forward_models.go.state import GoState

ONE_THREAD = {
    **{"numAnalysisThreads": 1, "numSearchThreads": 1, "numEigenThreadsPerModel": 1, "nnMaxBatchSize": 1},
    "reportAnalysisWinratesAs": "SIDETOMOVE",
}
# The network's outputs as they are: not in a random symmetry, with the moves so far, and of its plain policy.
RAW = {
    **{"nnRandomize": "false", "ignorePreRootHistory": "false", "rootPolicyOptimism": 0, "policyOptimism": 0},
    **{"maxVisits": 1, "nnCacheSizePowerOfTwo": -1, **ONE_THREAD},
}


def write_config(path: Path, settings: dict[str, Any]) -> Path:
    path.write_text("".join(f"{name} = {value}\n" for name, value in settings.items()))
    return path


def _query(number: int, state: GoState, rules: str) -> str:
    board = state.game
    rows = [
        [notation.LETTERS[colour], notation.vertex(point, board.size)] for point, colour, _ in board.stones.tolist()
    ]
    query = {"id": str(number), "rules": rules, "komi": board.komi, "boardXSize": board.size, "boardYSize": board.size}
    query |= {"initialStones": rows[: board.setup], "moves": rows[board.setup :]}
    query |= {} if len(board.moves) else {"initialPlayer": notation.LETTERS[state.colour]}
    return json.dumps(query | {"includePolicy": True, "includeOwnership": True})


def _answers(
    program: str, network: Path | str, cases: Sequence[tuple[GoState, str]], settings: dict[str, Any]
) -> list[dict[str, Any]]:
    """What `katago analysis` says to each position and name of rules."""
    with tempfile.TemporaryDirectory() as folder:
        config = write_config(Path(folder, "analysis.cfg"), settings)
        command = [program, "analysis", "-model", Path(network).absolute(), "-config", config]
        queries = "".join(_query(number, *case) + "\n" for number, case in enumerate(cases))
        done = subprocess.run(command, input=queries, capture_output=True, text=True, cwd=folder)
    answers = [answer for answer in map(json.loads, done.stdout.splitlines()) if "rootInfo" in answer]
    if len(answers) != len(cases):
        raise RuntimeError(f"KataGo answered {len(answers)} of {len(cases)}: {done.stdout[:500]} {done.stderr[-500:]}")
    return sorted(answers, key=lambda answer: int(answer["id"]))


def searched_leads(program: str, network: Path | str, cases: Sequence[tuple[GoState, str]], visits: int) -> list[float]:
    """The lead of the player to move, after a search."""
    answers = _answers(program, network, cases, ONE_THREAD | {"maxVisits": visits, "nnCacheSizePowerOfTwo": 14})
    return [answer["rootInfo"]["scoreLead"] for answer in answers]


def raw_outputs(program: str, network: Path | str, cases: Sequence[tuple[GoState, str]]) -> list[dict[str, Any]]:
    """Without a search. Illegal moves have -1."""
    return [
        {
            "policy": np.array(answer["policy"]),
            "value": 2 * answer["rootInfo"]["rawWinrate"] - 1,
            "score": answer["rootInfo"]["rawLead"],
            "ownership": np.array(answer["ownership"]),
        }
        for answer in _answers(program, network, cases, RAW)
    ]


def differences(ours: Any, theirs: dict[str, Any]) -> dict[str, float]:
    """The largest of each output. The policies are compared on the moves that both consider."""
    shared = (theirs["policy"] >= 0) & (ours.policy > 0)
    policies = [policy[shared] / policy[shared].sum() for policy in (ours.policy, theirs["policy"])]
    found = {name: np.ravel(getattr(ours, name)) - theirs[name] for name in ("value", "ownership", "score")}
    return {name: float(np.abs(gaps).max()) for name, gaps in {"policy": policies[0] - policies[1], **found}.items()}
