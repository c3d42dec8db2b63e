"""What a log says about its task and about its controller, as models that can be asked."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from forward_models.data.episodes import Episode
from framework.estimation.ensembles import BATCH, Ensemble, Rows, Standard, bounded_log_std, gaussian_loss

MEMBERS, HIDDEN = 4, [96, 96, 96]
MOST_STEPS, MOST_PASSES, LEAST_STEPS = 5000, 100, 300
LEAST_RESIDUALS, MOST_RESIDUALS = 200, 10_000
ALL_NOISE, LEAST_NOISE = 0.5, 0.4  # as an error, in deviations of the change; as a share of the error
UNLIKELY = 0.01  # a category with less chance than this is one that the controller does not choose
FAR = 4.0  # deviations from the controller's mean
NOTICEABLE = 0.1  # of an action's deviation over the whole log


def rows_of(episodes: Sequence[Episode], encode: Callable[[Tensor], Tensor]) -> Rows:
    """Every step, with its action in the networks' units, as [row, part]."""

    def joined(parts: list[np.ndarray]) -> Tensor:
        return torch.from_numpy(np.concatenate(parts))

    ends = [np.isin(np.arange(len(each.r)), _terminations(each)) for each in episodes]
    rows = {"s": joined([each.s[:-1] for each in episodes]), "s_next": joined([each.s[1:] for each in episodes])}
    rows = {key: values.float() for key, values in rows.items()}
    a = encode(joined([each.a for each in episodes]))
    return rows | {"a": a.reshape(len(a), -1), "r": joined([each.r for each in episodes]), "end": joined(ends)}


def _terminations(episode: Episode) -> list[int]:
    return [*episode.earlier_terminations, *([len(episode.r) - 1] if episode.terminated else [])]


def _steps(train: Rows, most: int) -> int:
    return max(min(most, MOST_PASSES * len(next(iter(train.values()))) // BATCH), LEAST_STEPS)


class Dynamics:
    """An ensemble of Gaussian models of the next step (Chua et al. 2018), with the reward and the chance of ending.

    `sizes` are the numbers of categories of the action's parts, or None for continuous actions.
    """

    def __init__(self, train: Rows, test: Rows, sizes: list[int] | None, random: torch.Generator) -> None:
        s, goes_on = train["s"], ~train["end"]
        seen = torch.cat([s, train["s_next"][goes_on]])
        self._sizes, self._can_end = sizes, bool(train["end"].any())
        self._low, self._high = seen.amin(0), seen.amax(0)
        self._is_switch = ((seen == self._low) | (seen == self._high)).all(0)
        self._is_whole = (seen == seen.round()).all(0)
        self._inputs, self._change = Standard(s), Standard((train["s_next"] - s)[goes_on])
        # A last reward is often of another size than the rest, so each kind has its own output.
        self._rewards = Standard(train["r"][goes_on]), Standard(train["r"][train["end"]])
        self._parts = [s.shape[1], s.shape[1], 2, 2, 1]
        inputs = s.shape[1] + (sum(sizes) if sizes else train["a"].shape[1])
        self._network = Ensemble(MEMBERS, [inputs, *HIDDEN, sum(self._parts)], random)
        train, test = self._prepared(train), self._prepared(test)
        self._network.fit(self._loss, self._loss_held_out, train, test, _steps(train, MOST_STEPS))
        self._noise = self._residuals(test if test["kind"][:, 0].sum() >= LEAST_RESIDUALS else train)

    @torch.no_grad()
    def _residuals(self, rows: Rows) -> Tensor:
        """In deviations, as [member, row, part]. Unlike Gaussian noise, they keep how the parts err together."""
        chosen = rows["kind"][:, 0].nonzero()[:, 0]
        chosen = chosen[:: 1 + len(chosen) // MOST_RESIDUALS]
        mean, log_std, *_ = self._network(rows["x"][chosen].expand(MEMBERS, -1, -1)).split(self._parts, -1)
        if not len(chosen):
            return mean.new_zeros(MEMBERS, 1, mean.shape[2])
        errors = rows["target"][chosen] - mean
        # Where nearly all of a change is predicted, the rest is mostly the model's error, and no noise of the task's.
        is_noise = (errors.square().mean((0, 1)).sqrt() / ALL_NOISE).clamp(LEAST_NOISE, 1)
        return is_noise * (errors / bounded_log_std(log_std).exp()).clamp(-FAR, FAR)

    def _input(self, s: Tensor, a: Tensor) -> Tensor:
        if self._sizes is None:
            return torch.cat([self._inputs(s), a], -1)
        chosen = (nn.functional.one_hot(a[..., place], size) for place, size in enumerate(self._sizes))
        return torch.cat([self._inputs(s), *chosen], -1)

    def _prepared(self, rows: Rows) -> Rows:
        s_next, end = rows["s_next"], rows["end"]
        target = torch.where(self._is_switch, (s_next > self._low).float(), self._change(s_next - rows["s"]))
        r = torch.stack([standard(rows["r"]) for standard in self._rewards], -1)
        kind = torch.stack([~end, end], -1).float()
        return {"x": self._input(rows["s"], rows["a"]), "target": target * kind[:, :1], "r": r * kind, "kind": kind}

    def _loss(self, rows: Rows, is_held_out: bool = False) -> Tensor:
        mean, log_std, r, r_log_std, end = self._network(rows["x"]).split(self._parts, -1)
        log_std, r_log_std = bounded_log_std(log_std), bounded_log_std(r_log_std, least=-3.0)
        change, reward = gaussian_loss(mean, log_std, rows["target"]), gaussian_loss(r, r_log_std, rows["r"])
        if is_held_out:  # one surprise must not decide
            change, reward = change.clamp(max=10), reward.clamp(max=10)
        else:  # or what is hard to predict would be given up on (Seitzer et al. 2022)
            change, reward = change * log_std.detach().exp(), reward * r_log_std.detach().exp()
        logistic = nn.functional.binary_cross_entropy_with_logits
        if self._is_switch.any():
            change = torch.where(self._is_switch, logistic(mean, rows["target"], reduction="none"), change)
        ending = logistic(end[..., 0], rows["kind"][..., 1], reduction="none")
        return (change.sum(-1) * rows["kind"][..., 0] + (reward * rows["kind"]).sum(-1) + 2 * ending).mean(1)

    def _loss_held_out(self, rows: Rows) -> Tensor:
        return self._loss(rows, is_held_out=True)

    @torch.no_grad()
    def step(self, s: Tensor, a: Tensor, random: torch.Generator) -> tuple[Tensor, Tensor, Tensor]:
        """For [member, row, ...]: a next observation, the expected reward, and the chance that the task ends."""
        mean, log_std, r, _, end = self._network(self._input(s, a)).split(self._parts, -1)
        noise = self._noise[:, torch.randint(self._noise.shape[1], s.shape[1:2], generator=random)]
        chance = torch.rand(mean.shape, generator=random)
        s_next = s + self._change.undo(torch.addcmul(mean, bounded_log_std(log_std).exp(), noise))
        s_next = torch.where(self._is_whole, s_next.round(), s_next)
        s_next = torch.where(self._is_switch, torch.where(chance < mean.sigmoid(), self._high, self._low), s_next)
        end = end[..., 0].sigmoid() * self._can_end
        going_on, ending = (standard.undo(r[..., place]) for place, standard in enumerate(self._rewards))
        return s_next.clamp(self._low, self._high), going_on.lerp(ending, end), end


class Controller:
    """A model of how the log's actions were chosen."""

    def __init__(self, train: Rows, test: Rows, sizes: list[int] | None, random: torch.Generator) -> None:
        self._sizes, self._inputs, self._actions = sizes, Standard(train["s"]), Standard(train["a"].float())
        outputs = sum(sizes) if sizes else 2 * train["a"].shape[1]
        self._network = Ensemble(1, [train["s"].shape[1], *HIDDEN, outputs], random)
        train, test = ({"s": rows["s"], "a": rows["a"]} for rows in (train, test))
        self._network.fit(self._loss, self._loss, train, test, _steps(train, MOST_STEPS // 3))

    def _outputs(self, s: Tensor) -> Tensor:
        return self._network(self._inputs(s).reshape(1, -1, s.shape[-1])).reshape(*s.shape[:-1], -1)

    def _log_chances(self, s: Tensor, a: Tensor) -> Tensor:
        logits = self._outputs(s).split(self._sizes or [], -1)
        return torch.cat([each.log_softmax(-1).gather(-1, a[..., n, None]) for n, each in enumerate(logits)], -1)

    def _gaussian(self, s: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_std = self._outputs(s).chunk(2, -1)
        return mean, bounded_log_std(log_std, least=-3.0)

    def _loss(self, rows: Rows) -> Tensor:
        if self._sizes:
            return -self._log_chances(rows["s"], rows["a"]).sum(-1).mean(1)
        return gaussian_loss(*self._gaussian(rows["s"]), self._actions(rows["a"])).sum(-1).mean(1)

    @torch.no_grad()
    def varied_share(self, rows: Rows) -> float:
        """Of the rows whose action was not what the controller usually does there."""
        if self._sizes:
            return float((self._log_chances(rows["s"], rows["a"]).exp() < 0.5).any(-1).float().mean())
        errors = (self._actions(rows["a"]) - self._gaussian(rows["s"])[0]).abs()
        return float(((errors > NOTICEABLE) & self._actions.varies).any(-1).float().mean())

    @torch.no_grad()
    def is_untried(self, s: Tensor, a: Tensor) -> Tensor:
        if self._sizes:
            return (self._log_chances(s, a).exp() < UNLIKELY).any(-1)
        mean, log_std = self._gaussian(s)
        return ((self._actions(a) - mean).abs() > FAR * log_std.exp() + NOTICEABLE).any(-1)
