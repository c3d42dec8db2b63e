"""Turns a graph into machine code through Inductor, and keeps that between runs."""

import hashlib
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock
from torch import Tensor

from bundles.fast_paths import TURNED_ON
from bundles.private import inductor
from framework.capture.graph import Graph, Layout, Typed, function_of
from framework.capture.hooks import Uncapturable
from framework.capture.program import Run

SETTINGS: dict[str, Any] = {"fallback_random": True}  # what is left of randomness uses torch's generator too
INDUCTOR_CACHE = "TORCHINDUCTOR_CACHE_DIR"
OWN_KERNELS = TURNED_ON  # those of kernels.py
_BUILDER = (Path(__file__).with_name("build.py"), Path(__file__).with_name("kernels.py"), Path(inductor.__file__))


def cache_folder() -> Path:
    return Path(torch.hub.get_dir()).parent / "moyo"


def _cached_file(graph: Graph, layouts: list[Layout]) -> Path:
    machine = torch.__version__, sorted(torch.cpu.get_capabilities().items()), torch.get_num_threads()
    builder = [path.read_bytes() for path in _BUILDER]
    key = hashlib.sha256(repr((graph.source, layouts, SETTINGS, OWN_KERNELS, machine, builder)).encode())
    return cache_folder() / f"{key.hexdigest()[:32]}.pt2"


def _checksum(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).hexdigest().encode()


def _keep_inductor_private() -> None:
    """It would load code from a folder in /tmp that another user may have made. Importing it sets the variable."""
    folder = Path(os.environ.get(INDUCTOR_CACHE) or Path(tempfile.gettempdir(), "torchinductor_"))
    if folder.name.startswith("torchinductor_") and folder.parent == Path(tempfile.gettempdir()):
        os.environ[INDUCTOR_CACHE] = str(cache_folder() / "inductor")


def for_cpu(
    graph: Graph, layouts: list[Layout], on_wait: Callable[[], None], expected: Callable[[], list[Typed]] = list
) -> Run:
    """`on_wait` is called about once a second while the compiler works.

    If it has to work, it builds the graphs that are `expected` soon at the same time, and keeps them in the cache.
    """
    if not _is_whole(path := _cached_file(graph, layouts)):
        _build_together({_cached_file(*each): each for each in [(graph, layouts), *expected()]}, on_wait)
    return inductor.load_package(path)


def _is_whole(path: Path) -> bool:
    """Loading damaged machine code would crash."""
    checksum = path.with_suffix(".sha256")
    return path.exists() and checksum.exists() and checksum.read_bytes() == _checksum(path)


def _build_together(graphs: dict[Path, Typed], on_wait: Callable[[], None]) -> None:
    """Only the first one's failure is raised. Another's comes again when that graph is needed."""
    given_up, threads = threading.Event(), torch.get_num_threads()

    def go_on() -> None:
        if given_up.is_set():
            raise CancelledError

    with ThreadPoolExecutor(len(graphs), "moyo-compile") as pool:
        try:
            builds = [pool.submit(_build_into_cache, path, *each, threads, go_on) for path, each in graphs.items()]
            for build in builds:
                while not build.done():
                    on_wait()
                    wait([build], 1)
                builds[0].result()
        finally:
            given_up.set()


def _build_into_cache(path: Path, graph: Graph, layouts: list[Layout], threads: int, go_on: Callable[[], None]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")), tempfile.TemporaryDirectory() as workshop:
        if _is_whole(path):  # of several ranks, one compiles
            return
        built = Path(workshop, "graph.pt2")
        _build((graph.source, layouts, threads, SETTINGS, OWN_KERNELS, str(built)), Path(workshop), go_on)
        Path(shutil.copy(built, path.with_suffix(".partial"))).replace(path)
        path.with_suffix(".sha256").write_bytes(_checksum(path))


def _build(job: Any, workshop: Path, go_on: Callable[[], None]) -> None:
    (workshop / "job").write_bytes(pickle.dumps(job))
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[2]), *sys.path[1:]])}
    # Its caches go with the workshop, so none can be another user's or damaged. Its headers ignore the first variable.
    environment |= {INDUCTOR_CACHE: str(workshop / "cache"), "TMPDIR": str(workshop)}
    with (workshop / "job").open("rb") as given, (workshop / "log").open("wb") as log:
        command = [sys.executable, "-P", "-m", "framework.capture.build"]
        # In a session of its own, so that a Ctrl-C which asks the run to save does not fail the compile.
        process = subprocess.Popen(
            command, stdin=given, stdout=log, stderr=log, env=environment, start_new_session=True
        )
    try:
        while process.returncode is None:
            go_on()
            try:
                process.wait(1)
            except subprocess.TimeoutExpired:
                continue
    finally:
        process.kill()
    if process.returncode:
        lines = (workshop / "log").read_text(errors="replace").splitlines()
        cause = next((each for each in reversed(lines) if "Error" in each or "Exception" in each), "it was killed")
        raise Uncapturable(f"the compiler failed: {cause.strip()[:300]}")


def for_accelerator(graph: Graph, layouts: list[Layout]) -> Run:
    """Inductor's own cache keeps it."""
    _keep_inductor_private()
    from torch.fx.experimental.proxy_tensor import make_fx

    examples = [layout.empty() for layout in layouts]
    with torch.no_grad():
        traced = make_fx(function_of(graph.source), tracing_mode="fake")(*examples)
        compiled = inductor.compile_graph(traced, examples, dict(SETTINGS))
    return torch.no_grad()(lambda inputs: compiled(*inputs))


class CudaGraph:
    """Replays the kernels of `run` in one launch. Inputs that are not `fixed` are copied to where it reads them."""

    def __init__(self, run: Run, fixed: list[bool]) -> None:
        self._run, self._fixed = run, fixed
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, inputs: list[Tensor]) -> Sequence[Tensor]:
        if self._graph is None:
            return self._capture(inputs)
        for place, tensor in self._moving:
            tensor.copy_(inputs[place])
        self._graph.replay()
        return [output.clone() for output in self._outputs]  # the next replay overwrites them

    def _capture(self, inputs: list[Tensor]) -> Sequence[Tensor]:
        """The first call is the warm-up, and capturing runs nothing."""
        device = next(tensor.device for tensor in inputs if tensor.is_cuda)
        with torch.cuda.device(device):
            (stream := torch.cuda.Stream()).wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                outputs = self._run(list(inputs))
            torch.cuda.synchronize()
            static = [tensor if fixed else tensor.clone() for tensor, fixed in zip(inputs, self._fixed, strict=True)]
            self._moving = [(place, tensor) for place, tensor in enumerate(static) if not self._fixed[place]]
            with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=stream, capture_error_mode="thread_local"):
                self._outputs = self._run(static)
        self._graph = graph
        return [output.clone() for output in outputs]
