import sys
from pathlib import Path

import pytest

from tests.helpers import python

CALLEE = "from forward_models.kernels import kernel\n@kernel\ndef added(): return {}\n"
CALLER = """from callee import added, kernel
@kernel
def f(x): return x + added()
print(f(1), sum(f.stats.cache_hits.values()))
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    """It gives the kernel's result, and whether that came from the cache."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    Path("callee.py").write_text(CALLEE.format(1))
    Path("caller.py").write_text(CALLER)
    return lambda: python("-B", "caller.py").stdout


def test_a_damaged_kernel_is_built_again(run, tmp_path):
    assert run() == "2 0\n"
    for suffix, damage in ((".nbi", lambda data: b""), (".nbc", lambda data: data[:99] + bytes(900) + data[999:])):
        (file,) = tmp_path.rglob(f"caller*{suffix}")
        file.write_bytes(damage(file.read_bytes()))
        assert run() == "2 0\n"
    assert run() == "2 1\n"


def test_a_kernel_follows_a_change_in_another_file(run):
    assert run() == "2 0\n"
    Path("callee.py").write_text(CALLEE.format(5))
    assert run() == "6 0\n"


def test_a_kernel_runs_where_nothing_can_be_written(run, tmp_path, monkeypatch):
    Path("__pycache__").touch()  # a file in the way, since root ignores permissions
    for name in ("NUMBA_CACHE_DIR", "HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "__pycache__"))
    assert run() == "2 0\n"


@pytest.mark.skipif(sys.platform != "linux", reason="sets the cache folder as Linux does")
def test_nothing_is_left_beside_the_source(run, tmp_path, monkeypatch):
    monkeypatch.delenv("NUMBA_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "own"))
    assert [run(), run()] == ["2 0\n", "2 1\n"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["callee.py", "caller.py", "own"]
