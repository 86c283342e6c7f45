import json
import signal
import threading
from dataclasses import dataclass, replace

import pytest

from forestall.cli.main import main
from forestall.solvers import registry


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    """Run one `forestall` command in this process."""

    def run(*words):
        try:
            status = main([str(word) for word in words])
        except SystemExit as stop:
            status = stop.code
        return Outcome(status, *capsys.readouterr())

    return run


@pytest.fixture
def ctrl_c():
    """A function that presses Ctrl-C, from any thread. Only its first call counts."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a CI runner may ignore it
    once = threading.Lock()

    def press(*_):
        if once.acquire(blocking=False):
            signal.raise_signal(signal.SIGINT)

    yield press
    signal.signal(signal.SIGINT, before)


@pytest.fixture
def stand_in(monkeypatch):
    """Puts a function in the place of the built-in solver of a given name."""

    def put(name, function):
        methods = [replace(m, solve=function) if m.name == name else m for m in registry.METHODS]
        monkeypatch.setattr(registry, "METHODS", methods)

    return put
