"""The manual and the package say what the code does."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from sightdb.cli import main
from tests import generated, made
from tests.generated import Shown

ROOT = Path(__file__).parents[2]


def test_the_manual_names_every_command_and_option():
    manual = (ROOT / "docs" / "commands.md").read_text()
    inner = [
        command
        for group in ("class", "entities", "forest")
        for command in main.commands[group].commands.values()
    ]
    for command in (*main.commands.values(), *inner):
        assert re.search(rf"sightdb (class |entities |forest )?{command.name}\b", manual)
        assert [
            flag
            for option in command.params
            for flag in option.opts
            if flag[:2] == "--" and flag not in manual
        ] == []


@pytest.mark.parametrize("spelled", [str.lower, str.title])
def test_the_cookbook_s_queries_answer_their_questions(library, database, spelled):
    names, large = ["person", "bicycle", "car", "boat"], (0, 0, 90, 70)
    made.register(database, *["ring"] * 4, names=[*map(spelled, names)])
    frames = [
        Shown(
            "/ride.jpg", None, names, [("person", 0.9, large), ("bicycle", 0.8, large), ("car", 0.1, large)]
        ),
        Shown("/car.jpg", None, names, [("car", 0.7, large), ("boat", 0.6, large)]),
        *(Shown("/walk.mp4", n, names, [("person", 0.6, large)]) for n in range(3)),
        *(Shown("/drive.mp4", n, names, [("car", 0.65, (9, 9, 30 + n, 30))]) for n in range(2)),
    ]
    generated.store(database, frames, names)
    pages = "".join((ROOT / "docs" / name).read_text() for name in ("sql.md", "sweeping.md"))
    answers = [library.sql(query).rows for query in re.findall(r"```sql\n(.*?)```", pages, re.DOTALL)]
    assert [rows[0][:2] if rows else None for rows in answers] == [
        (spelled("person"), 4), ("/ride.jpg",), ("/car.jpg", 0.7), ("/car.jpg",), ("/walk.mp4", 3),
        (spelled("bicycle"), 1), (spelled("bicycle"), "/ride.jpg"), None, None, None,
        ("/drive.mp4", 1), ("/walk.mp4", 3), ("/drive.mp4", [spelled("car")]), ("/drive.mp4", 1), (None, 1),
    ]  # fmt: skip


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
    """Setuptools finds only the folders that are packages."""
    tops = (ROOT / "src" / "sightdb").iterdir()
    folders = {path.parent for top in tops for path in top.rglob("*.py")}
    assert ROOT / "src/sightdb/detect/dpm/proposers" in folders
    assert [folder for folder in folders if not (folder / "__init__.py").is_file()] == []
