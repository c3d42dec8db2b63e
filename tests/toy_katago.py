"""Small random networks in KataGo's format, and where to find KataGo itself."""

import gzip
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn import functional

PREFIX = Path(__file__).parents[1] / ".venv" / "katago"  # where .ci/run installs it
PROGRAM = shutil.which("katago", path=os.pathsep.join([str(PREFIX / "bin"), os.environ.get("PATH", "")]))
needs_katago = pytest.mark.skipif(PROGRAM is None, reason="needs KataGo")


def real_network(pattern):
    """One of those that conda-forge's package brings."""
    folders = (Path(PROGRAM).parents[1] / name for name in ("etc/conda/test-files", "var/katago"))
    return next((path for folder in folders for path in folder.rglob(pattern)), None) or pytest.skip(f"needs {pattern}")


def chain(*layers):
    def run(x):
        for layer in layers:
            x = layer(x)
        return x

    return run


def pooled(x):
    mean = x.mean((2, 3))
    return torch.cat([mean, mean * (x.shape[-1] - 14) / 10, x.amax((2, 3))], 1)


class Toy:
    """Each method writes a layer, and returns it as a function in float64, with nothing merged."""

    def __init__(self, version=8, text=False, seed=0, strict=False):
        self.version, self.text, self.random, self.parts = version, text, np.random.default_rng(seed), []
        self.lead_unit = 20 if version < 13 else 12.5
        self.say("toy-net", version, 22, 19)
        if version >= 13:
            self.say(20, 20, 20, self.lead_unit, 40, 0.25, 30)
        if version >= 15:
            self.say(0, int(strict), *[0] * 6)
        self.trunk, self.policy, self.value = self._trunk(), self._policy(), self._value()

    def __call__(self, s):
        s = s.double()
        x = self.trunk(s[:, :22], s[:, 22:41, 0, 0])
        outcomes, scores, owners = self.value(x)
        outcomes[:, 2] -= 1e5 * (s[:, 28, 0, 0] > s[:, 31, 0, 0])
        win, loss, void = outcomes.softmax(1).T
        return self.policy(x), win - loss, owners.flatten(1).tanh(), scores[:, 2] * self.lead_unit * (1 - void)

    @property
    def content(self):
        return b"".join(self.parts)

    def save(self, name="toy.bin.gz"):
        Path(name).write_bytes(gzip.compress(self.content))
        return name

    def say(self, *words):
        self.parts += [f"{word}\n".encode() for word in words]

    def array(self, values):
        values = values.astype("<f4")
        text = " ".join(f"{value:.9g}" for value in values.ravel()).encode() if self.text else None
        self.parts.append((text or b"@BIN@" + values.tobytes()) + b"\n")
        return torch.from_numpy(values).double()

    def conv(self, inputs, outputs, width):
        self.say("conv", width, width, inputs, outputs, 1, 1)
        weight = self.array(self.random.normal(0, inputs**-0.5 / width, (width, width, inputs, outputs)))
        return lambda x: functional.conv2d(x, weight.permute(3, 2, 0, 1), padding=width // 2)

    def matrix(self, inputs, outputs):
        self.say("matrix", inputs, outputs)
        weight = self.array(self.random.normal(0, inputs**-0.5, (inputs, outputs)))
        return lambda x: x @ weight

    def bias(self, channels):
        self.say("bias", channels)
        bias = self.array(self.random.normal(0, 0.3, channels))
        return lambda x: x + bias

    def activation(self):
        kinds = ["relu", "mish", "identity", "silu"][: 1 if self.version < 11 else 3 if self.version < 17 else 4]
        self.say("activation")
        kind = self.random.choice(kinds)
        if self.version >= 11:
            self.say(f"ACTIVATION_{kind.upper()}")
        return getattr(functional, kind, chain())

    def norm(self, channels):
        has_scale, has_bias = self.random.random(2) < 0.7
        self.say("norm", channels, 0.01, int(has_scale), int(has_bias))
        draw = lambda low, high: self.array(self.random.uniform(low, high, channels))[:, None, None]  # noqa: E731
        mean, variance = draw(-0.3, 0.3), draw(0.5, 2)
        scale, bias = draw(0.5, 1.5) if has_scale else 1, draw(-0.2, 0.4) if has_bias else 0
        return chain(lambda x: (x - mean) / (variance + 0.01).sqrt() * scale + bias, self.activation())

    def pooling(self, inputs, outputs, width):
        conv, pool = self.conv(inputs, outputs, width), chain(self.conv(inputs, 3, width), self.norm(3), pooled)
        shift = self.matrix(9, outputs)
        return lambda x: conv(x) + shift(pool(x))[:, :, None, None], pool

    def block(self, kind, channels):
        nested = kind == "nested_bottleneck"
        self.say(f"{kind}_block", "block", *[2] * nested)
        layers = [self.norm(channels)]
        layers.append(self.pooling(channels, 6, 3)[0] if kind == "gpool" else self.conv(channels, 6, 3 - 2 * nested))
        if nested:
            layers += [self.block("gpool", 6), self.block("ordinary", 6)]
        branch = chain(*layers, self.norm(6), self.conv(6, channels, 3 - 2 * nested))
        return lambda x: x + branch(x)

    def _trunk(self):
        kinds = ["ordinary", "gpool", "nested_bottleneck"][: 2 + (self.version >= 11)]
        self.say("trunk", len(kinds), 8, 6, 6, 3, 3, *[0] * 6 * (self.version >= 15))
        conv, matrix = self.conv(22, 8, 5), self.matrix(19, 8)
        rest = chain(*(self.block(kind, 8) for kind in kinds), self.norm(8))
        return lambda planes, numbers: rest(conv(planes) + matrix(numbers)[:, :, None, None])

    def _policy(self):
        policies = 1 if self.version < 12 else 4 if self.version == 16 else 2
        self.say("policy", *[policies, 0, 0, 0] * (self.version >= 17))
        hidden, pool = self.pooling(8, 4, 1)
        points, passes = chain(hidden, self.norm(4), self.conv(4, policies, 1)), pool
        if self.version >= 15:
            passes = chain(pool, self.matrix(9, 4), self.bias(4), self.activation())
        passes = chain(passes, self.matrix(4 if self.version >= 15 else 9, policies))
        return lambda x: torch.cat([points(x)[:, 0].flatten(1), passes(x)[:, :1]], 1)[:, None]

    def _value(self):
        self.say("value", *[0] * 3 * (self.version >= 17))
        features = chain(self.conv(8, 4, 1), self.norm(4))
        hidden, scores = chain(self.matrix(12, 5), self.bias(5), self.activation()), 4 if self.version < 9 else 6
        heads = [chain(self.matrix(5, count), self.bias(count)) for count in (3, scores)]
        owners = self.conv(4, 1, 1)

        def run(x):
            mean, size = (x := features(x)).mean((2, 3)), x.shape[-1] - 14
            summary = hidden(torch.cat([mean, mean * size / 10, mean * (size**2 / 100 - 0.1)], 1))
            return *(head(summary) for head in heads), owners(x)

        return run
