"""The manual's sessions and snippets, run as a reader would."""

import re
import shlex
from pathlib import Path

import yaml

from support.command import ROOT, esque, needs, spawn, succeeds, write


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text("utf-8")
    found = re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    assert found
    return found


def run(command):
    program, *words = shlex.split(command)
    return succeeds(esque(*words) if program == "esque" else spawn(program, *words))


def replay(page):
    write("model.esq", blocks(page, "esque")[0])
    for step in "".join(blocks(page, "console")).split("$ ")[1:]:
        command, _, printed = step.partition("\n")
        assert run(command) == printed, command


def test_the_command_line():
    replay("cli.md")


@needs("cc")
def test_c():
    declarations, program = blocks("c.md", "c")
    write("main.c", program)
    replay("c.md")
    assert set(declarations.splitlines()) <= set(Path("model.h").read_text().splitlines())


@needs("cc")
def test_the_workflow_and_the_hooks():
    write("model.esq", blocks("cli.md", "esque")[0])
    workflow, config = map(yaml.safe_load, blocks("ci.md", "yaml"))
    hooks = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    entries = {hook["id"]: hook["entry"] for hook in hooks}
    commands = [step.get("run", "") for step in workflow["jobs"]["esque"]["steps"]]
    commands += [f"{entries[hook['id']]} model.esq" for hook in config["repos"][0]["hooks"]]
    for command in commands:
        if command.startswith("esque"):
            run(command)
    assert Path("report.xml").exists() and Path("out/model.h").exists()
