"""The manual and the package say what the code does."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

from sightdb.cli import main
from tests import made

ROOT = Path(__file__).parents[1]


def test_the_manual_names_every_command_and_option():
    manual = (ROOT / "docs" / "commands.md").read_text()
    inner = [own for group in ("class", "entities") for own in main.commands[group].commands.values()]
    for command in (*main.commands.values(), *inner):
        assert re.search(rf"sightdb (class |entities )?{command.name}\b", manual)
        assert [
            flag
            for option in command.params
            for flag in option.opts
            if flag[:2] == "--" and flag not in manual
        ] == []


def test_the_manual_s_queries_run(shapes, photos, no_cluster):
    shapes.index(photos)
    queries = re.findall(r"```sql\n(.*?)```", (ROOT / "docs" / "sql.md").read_text(), re.DOTALL)
    assert len(queries) >= 3
    assert all(shapes.sql(query).columns for query in queries)


def test_the_manual_s_script_runs(library, tmp_path):
    made.box_table(tmp_path / "wheels", {"ring": 5})
    (tmp_path / "photos").mkdir()
    made.scene("ring").save(tmp_path / "photos" / "street.jpg")
    script = tmp_path / "script.py"
    script.write_text(
        re.search(r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text(), re.DOTALL)[1]
    )
    printed = subprocess.check_output([sys.executable, script], cwd=tmp_path, text=True, timeout=600)
    assert printed.count("SweepReport(files=1,") == 1
    assert str(tmp_path / "photos" / "street.jpg") in printed
    assert (tmp_path / "wheels.png").exists()


def test_every_folder_of_source_goes_into_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    tops = (ROOT / "src" / "sightdb").iterdir()
    folders = {path.parent.relative_to(ROOT / "src") for top in tops for path in top.rglob("*.py")}
    assert {"sightdb", *(".".join(folder.parts) for folder in folders)} == set(listed)
