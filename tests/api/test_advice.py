"""What a message advises exists, and works when it is followed."""

import ast
import re
import shlex
from pathlib import Path

import typer.main
from typer.testing import CliRunner

import qubitune
from qubitune.api.cli.main import app
from qubitune.model.parameters import PARAMETERS
from qubitune.tasks.catalog import load_catalog

ROOT = typer.main.get_command(app)


def messages():
    """Every string of the package that has a space, with "_" for what is filled in."""
    for path in Path(qubitune.__file__).parent.rglob("*.py"):
        if "--" in (source := path.read_text()) or "`qubitune " in source:
            for node in ast.walk(ast.parse(source)):
                if isinstance(node, ast.Constant | ast.JoinedStr):
                    parts = (getattr(each, "value", "") for each in getattr(node, "values", [node]))
                    text = "".join(each if isinstance(each, str) else "_" for each in parts)
                    if " " in text:
                        yield text


def options_of(command, below=False):
    own = {name for each in command.params for name in (*each.opts, *each.secondary_opts)}
    others = getattr(command, "commands", {}).values() if below else ()
    return own.union(*(options_of(each, below) for each in others))


def test_every_command_and_option_that_a_message_names_exists():
    every_option, named = options_of(ROOT, below=True), 0
    for text in messages():
        assert set(re.findall(r"(?<=[ `(])--[a-z][a-z-]+", text)) <= every_option, text
        for words in re.findall(r"(?:`|: )qubitune ([a-z][^`;\n]*)", text):
            first, second, *_ = (*words.split(), "")
            command, named = ROOT.commands[first], named + 1
            command = getattr(command, "commands", {}).get(second, command)
            assert set(re.findall(r"--[a-z-]+", words)) <= options_of(command), text
    assert named > 20


def test_a_note_names_only_tasks_that_exist_and_settings_that_they_take():
    infos = load_catalog().infos
    for name, info in infos.items():
        for note in (each.note or "" for each in info.knowledge.next_actions.values()):
            named = set(re.findall(r"\b(?:Check|Create)[A-Z]\w+", note))
            assert named <= infos.keys(), name
            settings = re.findall(r"\b(?:[a-z]+_\w+|shots|interval|repetitions|points)\b", note)
            taken = {p.name for task in (name, *named) for p in infos[task].spec.run_parameters}
            assert set(settings) <= {*taken, *PARAMETERS, "max_amplitude", "flux_range"}, name


def test_the_apply_that_is_suggested_can_be_pasted(tmp_path):
    folder, where = (
        tmp_path / "params",
        ["--state", str(tmp_path / "my state"), "--chip", "twin-16"],
    )
    folder.mkdir()
    (folder / "control_frequency.yaml").write_text("meta: {unit: GHz}\ndata:\n  Q00: 8.0\n")

    def follow(*arguments):
        said = CliRunner().invoke(app, [*arguments, *where]).output
        words = shlex.split(said.rpartition(": qubitune ")[2])
        done = CliRunner().invoke(app, [str(folder) if w == "FOLDER" else w for w in words])
        assert done.exit_code == 0 and "Applied 1 " in done.output, (said, done.output)
        return words[1]

    CliRunner().invoke(app, ["set", "0", "t1=20", "--seed", "4", *where])  # A second chip.
    first = follow("set", "0", "qubit_frequency=8.06", "--seed", "3")
    follow("set", "0", "qubit_frequency=8.07", "--seed", "3")
    follow("params", "revert", "0", "--to", first, "--seed", "3")
