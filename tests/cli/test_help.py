import subprocess
import sys

from forestall.cli.main import COMMANDS


def test_help_lists_each_command_once_under_its_job(cli):
    blocks = [block.splitlines() for block in cli("--help").out.split("\n\n")]
    jobs = {lines[0]: [line.split()[0] for line in lines[1:]] for lines in blocks}
    assert jobs["run a trial:"] == ["frontier", "apply", "assign", "estimate"]
    listed = [name for names in jobs.values() for name in names if name in COMMANDS]
    assert sorted(listed) == sorted(COMMANDS)


def test_a_solve_with_no_table_imports_no_table_library():
    code = (
        "import sys; from forestall.cli.main import main; main(['solve', 'dropout']);"
        "print({'pyarrow', 'pandas', 'chardet', 'joblib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).endswith("set()\n")


def test_a_roster_whose_ledger_has_blank_cells_does_not_import_pandas(cli, tmp_path):
    assert cli("instances", "term-records", "--out", tmp_path / "past.csv").status == 0
    assert cli("fit", tmp_path / "past.csv", "--out", tmp_path / "model.toml").status == 0
    command = "roster model.toml past.csv --at 2 --skipped 1 --ledger ledger.csv --out list.csv"
    code = (
        f"import sys; from forestall.cli.main import main; main({command.split()});"
        "print('pandas' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], text=True, cwd=tmp_path)
    assert printed.endswith("False\n") and ",," in (tmp_path / "ledger.csv").read_text()
