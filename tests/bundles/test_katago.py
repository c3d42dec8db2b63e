"""KataGo's files, and the network that is read from them."""

import gzip
import json
import re
from pathlib import Path

import numpy as np
import pytest
import torch

import framework as rl
from bundles.folding import foldable_parts, folded
from bundles.go.katago import tokens
from tests.toy_katago import Toy


def network(name):
    return rl.load_agent(name).bundle.eval().models["policy,value,ownership,score"]


def inputs(size):
    s = (torch.rand(4, 43, size, size, generator=torch.Generator().manual_seed(size)) < 0.4).float()
    s[:, 22:] = s[:, 22:, :1, :1].clone()
    s[:, 28], s[:, 31] = torch.tensor([[0.0, 0, 1, 1], [0, 1, 0, 1]])[:, :, None, None]  # superko and territory
    return s


@pytest.mark.parametrize("version", range(8, 18))
def test_each_version_computes_what_its_layers_say(version):
    model = network((toy := Toy(version, text=version % 3 == 0, seed=version)).save())
    for size in (5, 19):
        s = inputs(size)
        with torch.no_grad(), folded(foldable_parts(model), False):
            quick = model(s)
        for found, fast, expected in zip(model(s), quick, toy(s), strict=True):
            torch.testing.assert_close(found.double(), expected, atol=2e-4, rtol=1e-4)
            assert torch.equal(found, fast)


def test_bfloat16_is_close_and_ends_with_the_folding():
    model, s = network(Toy(15).save()), inputs(9)
    exact = model(s)
    with torch.no_grad(), folded(foldable_parts(model), True):
        rough = model(s)
    assert 0 < (rough[0] - exact[0]).abs().max() < 0.2
    assert {output.dtype for output in rough} == {torch.float32}
    assert torch.equal(model(s)[0], exact[0])


def test_a_file_is_known_by_its_content_however_it_was_saved():
    binary, text = Toy().content, Toy(text=True).content
    forms = {
        "katanetwork.gz": gzip.compress(binary),
        "wrong.txt.gz": gzip.compress(binary),
        "wrong.bin.gz": gzip.compress(text),
        "unpacked.bin": binary,
        "unpacked.bin.gz": binary,
        "two members.gz": gzip.compress(binary[:999]) + gzip.compress(binary[999:]),
        "windows.txt": text.replace(b"\n", b"\r\n"),
        "a number a line.txt": text.replace(b" ", b"\n").rstrip(),
    }
    expected = network(Toy().save())(inputs(7))
    for name, content in forms.items():
        Path(name).write_bytes(content)
        assert all(map(torch.equal, network(name)(inputs(7)), expected)), name


def test_long_arrays_of_text_are_read_in_pieces(monkeypatch):
    monkeypatch.setattr(tokens, "PIECE", 640)
    assert torch.equal(network(Toy(text=True).save("a.gz"))(inputs(7))[0], network(Toy().save())(inputs(7))[0])


def test_a_checkpoint_of_ours_may_have_such_a_name():
    rl.load_agent(Toy().save()).save("ours.bin.gz")
    assert Path("ours.bin.gz").read_bytes()[8:9] == b"{"
    assert torch.equal(network("ours.bin.gz")(inputs(7))[0], network("toy.bin.gz")(inputs(7))[0])


def changed(old, new, version=15):
    content = Toy(version).content
    assert old in content
    return content.replace(old, new, 1)


STEM = b"conv\n5\n5\n22\n8\n1\n1\n"
REFUSED = {
    "model version 7, and Moyo reads them from 8 on": changed(b"net\n8\n", b"net\n7\n", 8),
    "model version 18, and this Moyo reads them up to 17": changed(b"net\n15\n", b"net\n18\n"),
    "takes 32 planes and 19 numbers": changed(b"\n22\n19\n", b"\n32\n19\n"),
    "human-like network": changed(b"30\n0\n", b"30\n1\n"),
    "uses an option": changed(b"0\ntrunk", b"1\ntrunk"),
    "is a transformer": changed(b"gpool_block", b"transformer_attention_block"),
    "kind of block that Moyo does not know: 'dilated_block'": changed(b"gpool_block", b"dilated_block"),
    "RMS norm": changed(b"3\n3\n0\n", b"3\n3\n1\n"),
    "the activation 'gelu'": changed(b"ACTIVATION_RELU", b"ACTIVATION_GELU"),
    "dilated or uneven": changed(STEM, b"conv\n5\n5\n22\n8\n2\n2\n"),
    "is too large: Moyo reads KataGo networks of up to": changed(STEM, b"conv\n5\n5\n22\n999999999999\n1\n1\n"),
    "nested 4 deep": Toy(11).content.split(b"ordinary_block")[0]
    + b"nested_bottleneck_block b 1 norm 1 0.1 0 0 0 1 a ACTIVATION_RELU conv 1 1 1 1 1 1 1 " * 9,
    "Leela Zero": b"1\n" + b"0.25 " * 1000,
    "weight that is not finite": re.sub(rb"(?s)@BIN@....", b"@BIN@\0\0\xc0\x7f", Toy().content, count=1),
    "do not fit together": changed(b"matrix\n19\n8\n", b"matrix\n8\n19\n"),
    "goes on after the network": Toy().content + b"more",
    "'<html>' where a whole number": b"<!DOCTYPE> <html>",
    "no word where one is due": b"x" * 10**7,
    "not a list of numbers": Toy().content.split(b"@BIN@")[0] + b"1" + b" " * 10**7 + b"1",
}


@pytest.mark.parametrize("cause", REFUSED)
def test_other_networks_and_bad_files_are_refused_by_name(cause):
    Path("bad.bin.gz").write_bytes(gzip.compress(REFUSED[cause], 1))
    with pytest.raises(rl.UsageError, match=f"^bad.bin.gz .*{re.escape(cause)}"):
        rl.load_player("bad.bin.gz")


@pytest.mark.parametrize("text", [False, True])
def test_a_cut_or_changed_file_is_refused(text):
    content, random = Toy(15, text).content, np.random.default_rng(0)
    packed = gzip.compress(content)
    damaged = [packed[:end] for end in [len(packed) - 1, *random.integers(3, len(packed), 10)]]
    damaged += [gzip.compress(content[:end]) for end in random.integers(0, len(content) - 20, 10)]
    damaged += [
        packed[:at] + bytes([packed[at] ^ 16]) + packed[at + 1 :] for at in random.integers(10, len(packed), 20)
    ]
    for each in damaged:
        Path("bad.bin.gz").write_bytes(each)
        with pytest.raises(rl.UsageError, match=r"^bad.bin.gz "):
            rl.load_agent("bad.bin.gz")


def test_the_blueprint_is_plain_data_and_the_header_chooses_the_planes():
    agent = rl.load_agent(Toy(17, strict=True).save())
    (model,) = agent.export()["models"].values()
    assert json.loads(json.dumps(model["blueprint"])) == model["blueprint"]
    assert (agent.opt.feature_type, rl.load_agent(Toy(17).save()).opt.feature_type) == ("katago-strict", "katago")
