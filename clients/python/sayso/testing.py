"""A real gate for your tests, with your policy and a scripted reviewer.

Put `pytest_plugins = ["sayso.testing"]` in conftest.py. It needs the `sayso` command.
PYTEST_DONT_REWRITE, so that pytest does not warn when this is imported before it is a plugin.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import pytest

from sayso._errors import SaysoError
from sayso._gate import Gate
from sayso._reviews import Action
from sayso._transport import redirected

__all__ = ["Reviewer", "local_gate", "sayso_gate"]


class Reviewer:
    """Decides held calls as scripted. Each line of the script answers one call of its tool.

    A call that is already held is decided at once, and otherwise the next one is when it comes.
    """

    def __init__(self, server: str, token: str) -> None:
        self.server = server
        #: A gate with the admin's token, for whatever the script cannot say.
        self.admin = Gate(server, token=token, agent="")
        self._script: list[tuple[str, Callable[[Action], object]]] = []
        self._faults: list[str] = []
        self._lock = threading.Lock()
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._follow, name="sayso-reviewer", daemon=True)
        self._thread.start()

    def approve(
        self,
        tool: str,
        *,
        comment: str = "",
        arguments: Mapping[str, Any] | None = None,
        result: object = None,
        input: object = None,
    ) -> None:
        """`arguments`, and a `result` that is an object, need hold only the keys to change."""

        def decide(action: Action) -> None:
            edits: dict[str, Any] = {} if input is None else {"input": input}
            if arguments is not None:
                edits["arguments"] = {**action.arguments, **arguments}
            if isinstance(result, Mapping) and isinstance(action.result, dict):
                edits["result"] = {**action.result, **result}
            elif result is not None:
                edits["result"] = result
            self.admin.approve(action.id, revision=action.revision, comment=comment, **edits)

        self._add(tool, decide)

    def reject(self, tool: str, *, comment: str = "") -> None:
        self._add(tool, lambda a: self.admin.reject(a.id, revision=a.revision, comment=comment))

    def held(self) -> list[Action]:
        """The calls that wait for a decision, oldest first."""
        pending = self.admin.list_actions(states=["pending"], limit=10_000)
        return sorted(pending, key=lambda action: action.proto.create_time.ToNanoseconds())

    def _add(self, tool: str, decide: Callable[[Action], object]) -> None:
        with self._lock:
            self._script.append((tool.casefold(), decide))
        self._play()
        self._raise_faults()

    def _follow(self) -> None:
        while not self._done.wait(0.02):
            self._play()

    def _play(self) -> None:
        with self._lock:
            for action in self.held() if self._script else ():
                line = next((one for one in self._script if one[0] == action.tool.casefold()), None)
                if line is None:
                    continue
                self._script.remove(line)
                try:
                    line[1](action)
                except SaysoError as error:
                    self._faults.append(f"The decision on {action.tool} was refused: {error}")
                    with suppress(SaysoError):  # A call that waits would otherwise hang the test.
                        self.admin.cancel(action.id, reason=self._faults[-1])

    def _stop(self) -> None:
        self._done.set()
        self._thread.join()
        self.admin.close()

    def _verify(self) -> None:
        self._play()
        self._faults += [f"No call of {tool} was held for the script." for tool, _ in self._script]
        self._raise_faults()

    def _raise_faults(self) -> None:
        with self._lock:
            faults, self._faults = self._faults, []
        if faults:
            raise AssertionError(" ".join(faults))


@contextmanager
def local_gate(policy: str | os.PathLike[str]) -> Iterator[Reviewer]:
    """Starts a sidecar with an empty database, and points this process's gates at it.

    Subprocesses find it through SAYSO_SERVER. A line of the script that is left over is an error.
    """
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sayso-test-")))
        server = stack.enter_context(_serving(Path(policy).resolve(), folder))
        environment = stack.enter_context(pytest.MonkeyPatch.context())
        environment.setenv("SAYSO_SERVER", server)
        environment.delenv("SAYSO_TOKEN", raising=False)
        stack.enter_context(redirected(server))
        reviewer = Reviewer(server, (folder / "data" / "admin.token").read_text())
        stack.callback(reviewer._stop)
        yield reviewer
        reviewer._verify()


@pytest.fixture
def sayso_gate() -> Iterator[Callable[[str | os.PathLike[str]], Reviewer]]:
    """`reviewer = sayso_gate("policy.yaml")` starts a `local_gate` that lasts for the test."""
    with ExitStack() as stack:
        yield lambda policy: stack.enter_context(local_gate(policy))


@contextmanager
def _serving(policy: Path, folder: Path) -> Iterator[str]:
    command = shutil.which("sayso", path=Path(sys.executable).parent) or shutil.which("sayso")
    if command is None:
        raise RuntimeError("There is no `sayso` command. Install the full distribution on PATH.")
    # A SAYSO_DATABASE_URL meant for production must not reach a test's sidecar.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("SAYSO_")}
    options = ["--policy", str(policy), "--listen", "127.0.0.1:0", "--data-dir", f"{folder}/data"]
    log = folder / "sidecar.log"
    with log.open("w") as output:
        sidecar = subprocess.Popen(
            [command, "serve", *options, "--http", "off"],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    try:
        yield _address(sidecar, log)
    finally:
        sidecar.terminate()
        try:
            sidecar.wait(60)
        except subprocess.TimeoutExpired:
            sidecar.kill()
            sidecar.wait()


def _address(sidecar: subprocess.Popen[bytes], log: Path) -> str:
    deadline = time.monotonic() + 120
    while sidecar.poll() is None and time.monotonic() < deadline:
        rest = log.read_text(errors="replace").partition("listening on ")[2]
        if "\n" in rest:
            return rest.split()[0]
        time.sleep(0.02)
    raise RuntimeError(f"The sidecar did not start:\n{log.read_text(errors='replace')}")
