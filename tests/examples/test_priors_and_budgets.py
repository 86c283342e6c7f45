import runpy
from pathlib import Path

from matplotlib.image import imread

SCRIPT = Path(__file__).resolve().parents[2] / "examples" / "priors_and_budgets.py"


def test_the_example_draws_both_effects(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", [SCRIPT.name, str(tmp_path)])
    runpy.run_path(str(SCRIPT), run_name="__main__")
    steps = [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()]
    assert steps[0] < steps[1] < steps[2]
    assert steps[3] < steps[4] < steps[5]
    for name in ("priors.png", "budgets.png"):
        assert imread(tmp_path / name).std() > 0.05
