"""Runs a read-only command on several clusters at once.

Each cluster has its own process, so that its configuration, credentials and failures cannot affect
another cluster.
"""

import json
import multiprocessing
import os
import runpy
import sys
import tempfile
from collections import deque
from collections.abc import Generator, Sequence
from contextlib import closing
from importlib import import_module
from multiprocessing.connection import wait
from pathlib import Path

from playbooks.core.wording.text import with_options
from runbooks.engine.reporting.fleet_report import ClusterResult, shared_usage_error, worst_first
from runbooks.errors import Exit
from runbooks.ui import fleet as renderers
from runbooks.ui.terminal import Line, Terminal

_MAX_PROCESSES = 16  # Each process needs about 125 MB of memory for a small cluster.
# Importing these modules takes longer than diagnosing a small cluster. A forked process inherits
# them, so they are imported only once. Forking is not safe on macOS.
_SLOW_IMPORTS = (
    "runbooks.commands.session",
    "kubernetes.client.rest",
    "cloud.aws.provider",
    "cloud.azure.provider",
)
_CAN_FORK = sys.platform == "linux"


def run(contexts: Sequence[str], words: Sequence[str], terminal: Terminal) -> int:
    results = []
    with closing(_results_as_they_finish(contexts, words)) as finished:
        for result in finished:
            results.append(result)
            for line in result.stderr.splitlines() if terminal.verbose else ():
                terminal.trace(f"{result.context}: {line}")
            for line in (e for e in result.stderr.splitlines() if e.startswith("Warning: ")):
                terminal.show_on_stderr(Line(line, f"{result.context}: "))
            if result.exit != Exit.USAGE:
                terminal.progress(renderers.progress_text(result, len(results), len(contexts)))
    if (problem := shared_usage_error(results)) and terminal.output != "json":
        raise problem
    renderers.show(worst_first(results), words, terminal)
    return max(each.exit for each in results)


def _results_as_they_finish(
    contexts: Sequence[str], words: Sequence[str]
) -> Generator[ClusterResult]:
    for name in _SLOW_IMPORTS if _CAN_FORK else ():
        import_module(name)
    waiting = deque(contexts)
    running: dict[object, _ClusterProcess] = {}
    try:
        while waiting or running:
            while waiting and len(running) < _MAX_PROCESSES:
                process = _ClusterProcess(waiting.popleft(), words)
                running[process.sentinel] = process
            for sentinel in wait([each.sentinel for each in running.values()]):
                result = running[sentinel].result()
                running.pop(sentinel).close()
                yield result
    finally:
        for process in running.values():
            process.close()


class _ClusterProcess:
    """A process that runs the command on one cluster, and writes its output to private files."""

    def __init__(self, context: str, words: Sequence[str]) -> None:
        self._context = context
        self._directory = tempfile.TemporaryDirectory(prefix="volmedic-")
        self._path = Path(self._directory.name)
        for name in ("stdout", "stderr"):
            (self._path / name).touch()
        words = with_options(words, f"--context={context}", "--output=json")
        starter = multiprocessing.get_context("fork") if _CAN_FORK else multiprocessing
        self._process = starter.Process(target=_run_command, args=(words, self._path))
        self._process.start()
        self.sentinel = self._process.sentinel

    def result(self) -> ClusterResult:
        self._process.join()
        status = self._process.exitcode or 0
        try:
            report = json.loads((self._path / "stdout").read_bytes())
        except ValueError:
            reason = f"the process ended with status {status}, and printed no report"
            return ClusterResult.without_report(self._context, reason)
        stderr = (self._path / "stderr").read_text(errors="replace")
        exit_code = status if status >= 0 else Exit.COULD_NOT_READ
        return ClusterResult(self._context, exit_code, report, stderr)

    def close(self) -> None:
        self._process.kill()  # The command only reads, so it can stop at any moment.
        self._process.join()
        self._directory.cleanup()


def _run_command(words: Sequence[str], directory: Path) -> None:
    for descriptor, path in enumerate(
        (Path(os.devnull), directory / "stdout", directory / "stderr")
    ):
        os.dup2(os.open(path, os.O_RDWR), descriptor)
    # The Kubernetes SDK writes client keys to temporary files, and deletes them in an exit handler.
    # A forked process runs no exit handlers, so the files go where the parent will delete them.
    tempfile.tempdir = str(directory)
    sys.argv[1:] = words
    runpy.run_module("runbooks", run_name="__main__")
