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
