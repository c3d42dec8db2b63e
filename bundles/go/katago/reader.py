"""Reads a file of KataGo's into the layout and the weights of network.py. The layers come in the order of their use."""

import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from bundles.errors import BundleError
from bundles.go.katago import NUMBERS, PLANES
from bundles.go.katago.network import ACTIVATIONS, KataGoNetwork
from bundles.go.katago.tokens import Tokens, Unsupported

OLDEST, NEWEST = 8, 17  # model versions
MAX_BLOCKS, MAX_DEPTH = 1000, 4
LEAD = 2  # among the outputs for the score
USUAL_LEAD_UNIT = 20.0  # points
GZIP = b"\x1f\x8b\x08"
_UNPACKED = re.compile(rb"\s*[\w.-]+\s+\d+\s+\d+\s+\d+\s")


class Header(NamedTuple):
    name: str
    version: int
    lead_unit: float
    is_strict: bool  # whether its planes take only those stones for pass-alive that also withstand suicide


class Contents(NamedTuple):
    header: Header
    layout: dict[str, Any]
    weights: dict[str, Tensor]


def is_network(start: bytes) -> bool:
    """By the first bytes of a file, since users rename and unpack them."""
    return start.startswith(GZIP) or bool(_UNPACKED.match(start))


@contextmanager
def _opened(path: Path) -> Iterator[Tokens]:
    try:
        with path.open("rb") as file:
            yield Tokens(gzip.GzipFile(fileobj=file) if file.peek(len(GZIP)).startswith(GZIP) else file)
    except Unsupported as error:
        raise BundleError(f"{path} {error}") from None
    except (ValueError, EOFError, OSError, zlib.error) as error:
        raise BundleError(f"{path} is damaged, or not a KataGo network: {error}") from None


def read_header(path: Path) -> Header:
    with _opened(path) as tokens:
        return _header(tokens)


def read(path: Path) -> Contents:
    with _opened(path) as tokens:
        header = _header(tokens)
        parser = _Parser(tokens, header)
        layout = parser.network()
        tokens.end()
        with torch.device("meta"):
            wanted = KataGoNetwork(PLANES + NUMBERS, layout).state_dict()
        for name, weight in wanted.items():
            if parser.weights[name].shape != weight.shape:
                raise ValueError(f"its layers do not fit together at {name}")
        return Contents(header, layout, parser.weights)


def _header(tokens: Tokens) -> Header:
    if (name := tokens.word()) in ("1", "2"):
        raise Unsupported("looks like a network of Leela Zero's, which Moyo cannot read")
    if (version := tokens.integer()) < OLDEST:
        raise Unsupported(f"is a KataGo network of model version {version}, and Moyo reads them from {OLDEST} on")
    if version > NEWEST:
        raise Unsupported(f"is a KataGo network of model version {version}, and this Moyo reads them up to {NEWEST}")
    if (inputs := (tokens.integer(), tokens.integer())) != (PLANES, NUMBERS):
        raise Unsupported(f"takes {inputs[0]} planes and {inputs[1]} numbers, and not the inputs of KataGo's for Go")
    lead_unit, is_strict = USUAL_LEAD_UNIT, False
    if version >= 13:
        lead_unit = [tokens.positive() for _ in range(7)][3]  # the others are the units of outputs that we leave out
    if version >= 15:
        if tokens.integer():
            raise Unsupported("is KataGo's human-like network, whose inputs for ranks and dates Moyo does not have")
        is_strict = bool(tokens.integer())
        _reserved(tokens, 6)
    return Header(name, version, lead_unit, is_strict)


def _reserved(tokens: Tokens, count: int) -> None:
    if any(tokens.integer() for _ in range(count)):
        raise Unsupported("uses an option of KataGo's format that this Moyo does not know")


class _Norm(NamedTuple):
    scale: Tensor
    bias: Tensor
    activation: str


def _scaled(weight: Tensor, scale: Tensor) -> Tensor:
    if len(weight) != len(scale):
        raise ValueError(f"a norm of {len(scale)} channels follows a layer of {len(weight)}")
    return weight * scale.view(-1, *[1] * (weight.ndim - 1))


class _Parser:
    """The methods that take a `name` put weights under it, and return their part of the layout."""

    def __init__(self, tokens: Tokens, header: Header) -> None:
        self._tokens, self._header, self._blocks = tokens, header, 0
        self.weights: dict[str, Tensor] = {}

    # Each layer of the file begins with a name, which nothing needs.

    def _sizes(self, count: int) -> list[int]:
        self._tokens.word()
        return [self._tokens.integer(1) for _ in range(count)]

    def _kernel(self) -> Tensor:
        height, width, inputs, outputs, *dilations = self._sizes(6)
        if height != width or not width % 2 or dilations != [1, 1]:
            raise Unsupported(f"has a dilated or uneven convolution of {height}×{width}, which Moyo cannot read")
        return self._tokens.array(height, width, inputs, outputs).permute(3, 2, 0, 1)

    def _matrix(self) -> Tensor:
        return self._tokens.array(*self._sizes(2)).T

    def _vector(self) -> Tensor:
        return self._tokens.array(*self._sizes(1))

    def _activation(self) -> str:
        self._tokens.word()
        kind = self._tokens.word().removeprefix("ACTIVATION_").lower() if self._header.version >= 11 else "relu"
        if kind not in ACTIVATIONS:
            raise Unsupported(f"has the activation {kind[:40]!r}, which Moyo does not know")
        return kind

    def _norm(self) -> _Norm:
        tokens, (channels,) = self._tokens, self._sizes(1)
        epsilon, has_scale, has_bias = tokens.positive(), tokens.integer(), tokens.integer()
        mean, variance = tokens.array(channels), tokens.array(channels)
        scale = (tokens.array(channels) if has_scale else 1) * (variance + epsilon).rsqrt()
        bias = (tokens.array(channels) if has_bias else 0) - mean * scale
        if not (scale.isfinite().all() and bias.isfinite().all()):
            raise ValueError("it has a norm with a negative variance")
        return _Norm(scale, bias, self._activation())

    def _put(self, name: str, **weights: Tensor) -> None:
        self.weights |= {f"{name}.{key}": weight for key, weight in weights.items()}

    def _conv(self, name: str, kernel: Tensor, norm: _Norm | None = None) -> list[Any]:
        if norm is None:
            self._put(name, weight=kernel, bias=torch.zeros(len(kernel)))
        else:
            self._put(name, weight=_scaled(kernel, norm.scale), bias=norm.bias)
        return [len(kernel), kernel.shape[-1], "identity" if norm is None else norm.activation]

    def _last_conv(self, name: str, kernel: Tensor, outputs: int) -> list[Any]:
        if len(kernel) != outputs:
            raise ValueError(f"its layers do not fit together at {name}")
        return self._conv(name, kernel)

    def _lone_norm(self, name: str) -> str:
        norm = self._norm()
        self._put(name, scale=norm.scale, bias=norm.bias)
        return norm.activation

    def _pooled_conv(self, name: str, pooling: str) -> tuple[list[Any], list[Any]]:
        """A convolution, and the pooling that shifts it before its norm."""
        kernel = self._kernel()
        pooled = self._conv(f"{pooling}.conv", self._kernel(), self._norm())
        shift, norm = self._matrix(), self._norm()
        self._put(f"{pooling}.shift", weight=_scaled(shift, norm.scale))
        return self._conv(name, kernel, norm), pooled

    def _block(self, name: str, channels: int, depth: int) -> dict[str, Any]:
        kind, self._blocks = self._tokens.word(), self._blocks + 1
        if kind.startswith("transformer"):
            raise Unsupported("is a transformer, and Moyo reads only KataGo's convolutional networks")
        if kind not in ("ordinary_block", "gpool_block", "nested_bottleneck_block"):
            raise Unsupported(f"is damaged, or has a kind of block that Moyo does not know: {kind[:40]!r}")
        if self._blocks > MAX_BLOCKS or depth > MAX_DEPTH:
            raise Unsupported(f"is too large: Moyo reads up to {MAX_BLOCKS:,} blocks, nested {MAX_DEPTH} deep")
        inner_blocks = self._sizes(1 if kind == "nested_bottleneck_block" else 0)
        layout: dict[str, Any] = {"norm": self._lone_norm(f"{name}.norm")}
        if kind == "ordinary_block":
            layout["first"] = self._conv(f"{name}.first", self._kernel(), self._norm())
        elif kind == "gpool_block":
            layout["first"], layout["pooling"] = self._pooled_conv(f"{name}.first", f"{name}.pooling")
        else:
            layout["first"] = self._conv(f"{name}.first", self._kernel())
            layout["inner"] = self._stack(f"{name}.inner", range(inner_blocks[0]), layout["first"][0], depth + 1)
        return layout | {"last": self._last_conv(f"{name}.last", self._kernel(), channels)}

    def _stack(self, name: str, places: range, channels: int, depth: int, norm_kind: int = 0) -> dict[str, Any]:
        blocks = [self._block(f"{name}.{place}", channels, depth) for place in places]
        if norm_kind:
            raise Unsupported("has an RMS norm, which Moyo cannot read")
        return {"blocks": blocks, "norm": self._lone_norm(f"{name}.{places.stop}")}

    def _policy(self) -> dict[str, Any]:
        """Of several policies, the first is the plain one."""
        self._tokens.word()
        if self._header.version >= 17:
            self._tokens.integer(1)
            _reserved(self._tokens, 3)
        hidden, pooling = self._pooled_conv("policy.hidden", "policy.pooling")
        points, matrix = self._conv("policy.points", self._kernel()[:1]), self._matrix()
        passes: list[list[Any]] = []
        if self._header.version >= 15:
            self._put("policy.passes.0", weight=matrix, bias=self._vector())
            passes.append([len(matrix), self._activation()])
            matrix = self._matrix()
        self._put(f"policy.passes.{len(passes)}", weight=matrix[:1], bias=torch.zeros(1))
        return {"hidden": hidden, "pooling": pooling, "points": points, "pass": [*passes, [1, "identity"]]}

    def _value(self) -> dict[str, Any]:
        self._tokens.word()
        if self._header.version >= 17:
            _reserved(self._tokens, 3)
        conv = self._conv("value.conv", self._kernel(), self._norm())
        self._put("value.hidden", weight=self._matrix(), bias=self._vector())
        hidden = [len(self.weights["value.hidden.weight"]), self._activation()]
        self._put("value.outcomes", weight=self._matrix(), bias=self._vector())
        self._put("value.lead", weight=self._matrix()[LEAD : LEAD + 1], bias=self._vector()[LEAD : LEAD + 1])
        owners = self._last_conv("value.owners", self._kernel(), 1)
        return {"conv": conv, "hidden": hidden, "owners": owners, "lead_unit": self._header.lead_unit}

    def network(self) -> dict[str, Any]:
        (blocks,), norm_kind = self._sizes(1), 0
        for _ in range(5):  # numbers of channels, which the layers repeat
            self._tokens.integer()
        if self._header.version >= 15:
            norm_kind = self._tokens.integer()
            _reserved(self._tokens, 5)
        stem = self._conv("trunk.0.conv", self._kernel())
        self._put("trunk.0.numbers", weight=self._matrix())
        trunk = self._stack("trunk", range(1, 1 + blocks), stem[0], 0, norm_kind)
        return {"stem": stem, "trunk": trunk, "policy": self._policy(), "value": self._value()}
