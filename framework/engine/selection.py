"""The final choice of the best checkpoint in an environment or a game.

The highest of many noisy test passes is partly luck: its score is too high, and its weights are often worse than the
last. So both play the same fresh episodes, and the earlier weights stay only if they are clearly better.
"""

from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np

from framework.agent import EXPORTED
from framework.callbacks.best_checkpoint import BestCheckpointer
from framework.callbacks.state import State
from framework.comm.ranks import say
from framework.io import checkpoints
from framework.io.run_folder import BEST
from framework.streams.episodes import FINAL, TestEpisodes, where_given
from framework.streams.stream import Stream

EPISODES = 200  # for each of the two, unless they have first played:
STEP_SHARE = 0.25  # of the run's samples,
ALL_ALIKE = 30  # or this many episodes with one score
CLEARLY = 2.0  # standard errors of the difference


def settle(state: State, best: BestCheckpointer, test: Stream, pause: Callable[[], object]) -> None:
    """`pause` runs between rounds, with the last weights in place."""
    if state.best is None or state.out is None or best.name is None:
        return
    path, agent = state.out / BEST, state.agent
    saved = agent.learner.group.broadcast(
        None if state.rank else checkpoints.load(path, *EXPORTED, optional=["selection"])
    )
    place = saved.pop("selection", {})
    if isinstance(test, TestEpisodes) and best.name in test.metrics() and place.get("settled_at") != state.step:
        last = deepcopy(agent.export())
        scores = _play(state, test, best.name, [last] if place.get("step") == state.step else [last, saved], pause)
        if scores.shape[1] < 2:  # an info key that hardly any episode gives
            return
        lead = best.sign * (scores[-1] - scores[0])
        # The starting weights are not the highest of many, so they need no margin.
        stays = lead.mean() > (0 if place.get("epoch") == 0 else CLEARLY * _standard_error(lead))
        chosen, place = (scores[-1], place) if stays else (scores[0], {"epoch": state.epoch, "step": state.step})
        place = {"epoch": "?", "step": None, **place}  # the first release did not note them
        place |= {"settled_at": state.step, "episodes": len(chosen)}
        place |= {"mean": float(chosen.mean()), "error": _standard_error(chosen)}
        if not state.rank:
            best.write({**last, **saved} if stays else last, place["mean"], place | {"chosen_by": place["mean"]})
    if hasattr(test, "scores_against") and best.name == next(iter(test.metrics())) and place.get("step") != state.step:
        place = _play_off(state, test, best, saved, place)
    if "mean" in place:
        state.best = place["mean"]
        state.saved_filename = (
            str(path) if place["step"] == state.step and not state.model_saved else state.saved_filename
        )
        figure = f"{best.name} {place['mean']:.4g} +/- {place['error']:.2g} on {place['episodes']} fresh episodes"
        say(f"The best checkpoint is of epoch {place['epoch']}: {figure}.")
    if place.get("epoch") == 0:
        say("No epoch has beaten the starting weights, so the best checkpoint holds those.")


def _play_off(
    state: State, test: Any, best: BestCheckpointer, saved: dict[str, Any], place: dict[str, Any]
) -> dict[str, Any]:
    """In a game, the two meet each other. The place of the weights that stay."""
    path = Path(state.out or "", BEST)
    scores = test.scores_against(saved, 2 * test.game_opt.episodes)
    if scores.mean() < -(0 if place.get("epoch") == 0 else CLEARLY * _standard_error(scores)):
        return place
    state.best, place = state.test_errs[str(best.name)], {"epoch": state.epoch, "step": state.step}
    state.saved_filename = str(path)
    if not state.rank:
        best.write(state.agent.export(), state.best, place)
    say("The best checkpoint holds the last weights, since the best-rated ones did not clearly beat them.")
    return place


def _play(state: State, test: TestEpisodes, name: str, players: list[Any], pause: Callable[[], object]) -> np.ndarray:
    """The scores, [player, episode]."""
    scores, steps, count = np.empty((len(players), 0)), 0.0, max(test.env_opt.episodes, 2)
    while True:
        rounds = []
        try:
            for player in players:
                state.agent.restore(player)
                rounds.append(test.fresh_scores((FINAL,), scores.shape[1], count))
        finally:
            state.agent.restore(players[0])
        scores = np.hstack([scores, [[episode.get(name, np.nan) for episode in episodes] for episodes in rounds]])
        steps += sum(episode["length"] for episodes in rounds for episode in episodes)
        alike = scores.shape[1] >= ALL_ALIKE and (scores == scores[:, :1]).all()
        if scores.shape[1] >= EPISODES or steps >= STEP_SHARE * state.samples or alike:
            break
        pause()
    return where_given(scores)


def _standard_error(values: np.ndarray) -> float:
    return float(values.std(ddof=1) / np.sqrt(len(values))) if len(values) > 1 else 0.0
