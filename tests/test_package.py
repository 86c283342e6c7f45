"""`import forestall`."""

import subprocess
import sys

import forestall


def test_it_imports_nothing_slow_until_asked():
    code = "import sys, forestall; print(forestall.__version__, 'numpy' in sys.modules)"
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert printed.split() == [forestall.__version__, "False"]


def test_every_name_that_it_lists_is_there():
    assert forestall.solve is forestall.solvers.solve
    assert forestall.OverTimeTrial is forestall.models.OverTimeTrial
    assert [name for name in dir(forestall) if not hasattr(forestall, name)] == []
    assert not hasattr(forestall, "slove")
