"""Turns the bytes of a game file into text."""

import re

import chardet
from chardet.registry import lookup_encoding

_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-32")
# A record has few characters to go by, so the guess is among the encodings that Go programs use.
_USUAL = ("gb18030", "cp932", "cp949", "big5", "cp1252")
# What programs mean by these names: real files use the larger set.
_MEANT = {"shift_jis_2004": "cp932", "euc_kr": "cp949", "iso8859-1": "cp1252", "ascii": "cp1252"}
_DECLARATION = re.compile(rb"(?<![A-Za-z])CA\s{0,9}\[\s{0,9}([\w.:-]{1,30})\s{0,9}\]")


def decode(data: bytes, encoding: str | None) -> str:
    return data.decode(encoding or _encoding_of(data), "replace")


def _encoding_of(data: bytes) -> str:
    """SGF's `CA` narrows the choice. Unicode stays in it, since files are often converted without a new `CA`."""
    found = _DECLARATION.search(data)
    declared = found and lookup_encoding(found[1].decode())
    others = (_MEANT.get(declared, declared),) if declared else _USUAL
    last_resort = others[0] if declared else "utf-8"
    guess = chardet.detect(
        data, include_encodings=(*_UNICODE, *others), no_match_encoding=last_resort, compat_names=False
    )
    return guess["encoding"] or last_resort
