"""Signs in an environment's steps that it is not what its author meant."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import optree
from gymnasium import Space, spaces

from forward_models.spaces import space_tree

LARGE_INPUT = 1000.0
FAR_OUTSIDE = 0.5  # of a Box's width. Some of Gymnasium's own tasks overstep their bounds by less.
FEWEST_STEPS, FEWEST_EPISODES = 32, 3  # from which something is concluded
MOST_NAMED = 5


class Finding(NamedTuple):
    topic: str
    text: str  # one line, which ends with the remedy
    is_fault: bool = True


class Episode(NamedTuple):
    obs: np.ndarray  # [steps + 1, entries]
    r: np.ndarray
    terminated: bool
    truncated: bool  # by the environment itself or by a time limit; neither, if it was not followed to its end


def flat(obs: Any) -> np.ndarray:
    """[rows, entries] of a batch."""
    return np.concatenate([leaf.reshape(len(leaf), -1) for leaf in optree.tree_leaves(obs)], 1)


class Entries:
    """The numbers of an observation, in the order of `flat`."""

    def __init__(self, space: Space) -> None:
        self._paths, self.parts, _ = optree.tree_flatten_with_path(space_tree(space))
        self.sizes = [int(np.prod(part.shape)) for part in self.parts]

    def _bounds(self, side: str, otherwise: float) -> np.ndarray:
        bounds = [getattr(part, side) if isinstance(part, spaces.Box) else otherwise for part in self.parts]
        pairs = zip(bounds, self.parts, strict=True)
        return np.concatenate([np.broadcast_to(bound, part.shape).ravel() for bound, part in pairs]).astype(float)

    @property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        return self._bounds("low", -np.inf), self._bounds("high", np.inf)

    def of_parts(self, holds: Sequence[bool]) -> np.ndarray:
        return np.repeat(holds, self.sizes)

    def name(self, entry: int) -> str:
        part = int(np.searchsorted(np.cumsum(self.sizes), entry, "right"))
        index = np.unravel_index(entry - sum(self.sizes[:part]), self.parts[part].shape)
        keys = "".join(f"[{key!r}]" for key in self._paths[part])
        return f"obs{keys}[{', '.join(map(str, index))}]" if index else f"obs{keys}"

    def names(self, chosen: np.ndarray) -> str:
        entries = np.flatnonzero(chosen)
        more = f" and {len(entries) - MOST_NAMED} more" if len(entries) > MOST_NAMED else ""
        return ", ".join(map(self.name, entries[:MOST_NAMED])) + more


def extremes(episodes: Sequence[Episode]) -> tuple[np.ndarray, np.ndarray]:
    """Of each entry."""
    low = np.min([episode.obs.min(0) for episode in episodes], 0)
    return low.astype(float), np.max([episode.obs.max(0) for episode in episodes], 0).astype(float)


def of_observations(episodes: Sequence[Episode], entries: Entries) -> Iterator[Finding]:
    low, high = extremes(episodes)
    long = [episode for episode in episodes if len(episode.r) > 1]
    if sum(len(episode.r) for episode in long) >= FEWEST_STEPS:
        if all((episode.obs == episode.obs[0]).all() for episode in long):
            where = "" if (low == high).all() else " within an episode"
            yield Finding("constant", f"The observation never changes{where}: return the new state from step.")
        elif (constant := (low == high) & entries.of_parts([len(part.shape) < 2 for part in entries.parts])).any():
            text = f"{entries.names(constant)} never changed: see that step updates what the agent needs."
            yield Finding("constant entries", text, is_fault=False)
    least, most = entries.bounds
    excess = np.maximum(least - low, high - most)
    if (outside := excess > 1e-5 * np.maximum(np.abs(low), np.abs(high))).any():
        width = np.where(np.isfinite(most - least), most - least, 0)
        entry = int(np.argmax(np.where(outside, excess / np.maximum(width, 1e-9), 0)))
        text = (
            f"The observation leaves its Box: {entries.name(entry)} went from {low[entry]:.4g} to {high[entry]:.4g}, "
            f"outside {least[entry]:.4g} to {most[entry]:.4g}. Correct the value or the bounds."
        )
        yield Finding("outside", text, bool(excess[entry] > FAR_OUTSIDE * width[entry]))


def of_sizes(episodes: Sequence[Episode], entries: Entries) -> Iterator[Finding]:
    """For a network that gets the observations as they are."""
    are_floats = entries.of_parts([np.dtype(part.dtype).kind == "f" for part in entries.parts])
    sizes = np.abs(extremes(episodes)).max(0) * are_floats
    if sizes.max() >= LARGE_INPUT:
        text = (
            f"Raw inputs in the thousands: {entries.name(int(sizes.argmax()))} reaches {sizes.max():.4g}. "
            "Scale it, or train with --normalize_obs."
        )
        yield Finding("large", text, is_fault=False)


def without_reward(steps: int) -> Finding:
    text = f"The reward was always 0 in {steps:,} steps: see that step returns it, or reward progress to the goal."
    return Finding("no reward", text)


def of_endings(episodes: Sequence[Episode], entries: Entries, has_time_limit: bool) -> Iterator[Finding]:
    """A critic looks past `truncated`, which is right only if the task would go on."""
    cut = [episode for episode in episodes if episode.truncated]
    if len(cut) < FEWEST_EPISODES or has_time_limit:
        return
    remedy = "If the task is over there, return terminated: after truncated, the agent counts on later rewards."
    if len(lengths := {len(episode.r) for episode in cut}) > 1:
        spread = f"after {min(lengths)} to {max(lengths)} steps, so no time limit ends them"
        yield Finding("truncated", f"Episodes end in truncated {spread}. {remedy}")
        return
    obs, r = np.array([episode.obs for episode in cut], float), np.abs([episode.r for episode in cut])
    is_clock = (obs == obs[0]).all((0, 1)) & (np.ptp(obs[0], axis=0) > 0)
    start = f"Episodes end in truncated after {min(lengths)} steps"
    if is_clock.any():
        yield Finding(
            "truncated", f"{start}, and {entries.names(is_clock)} shows the time, as in a finite task. {remedy}"
        )
    elif r.shape[1] > 1 and r[:, -1].mean() > 3 * r[:, :-1].max():
        yield Finding("truncated", f"{start}, with a final reward, as in a finite task. {remedy}")
    else:
        yield Finding("truncated", f"{start}. {remedy}", is_fault=False)
