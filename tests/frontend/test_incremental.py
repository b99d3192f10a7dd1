"""Which queries an edit re-runs, and that the answers are those of a fresh database."""

import random
import re
from pathlib import Path

import pytest

from esque.base.stack import with_big_stack
from esque.frontend.database import Database
from esque.frontend.inputs.files import File
from esque.frontend.inputs.sources import is_prelude
from esque_syntax import split

LAYERS = """\
const WIDTH = 3
fn dense(x: f32[WIDTH]) -> f32 = sum(relu(x))
"""
MODEL = """\
import layers

# The loss.
fn loss(w: f32[3]) -> f32 {
    let y = layers.dense(w)  # one layer
    y * y
}

@grad(w)
fn slope(w: f32[3]) -> f32[3] = loss(w)

fn other(x: f32) -> f32 = x + missing
"""


class Project:
    def __init__(self, folder, **files):
        self.db, self.folder, self.files = Database(), folder, files
        for name, text in files.items():
            self.db.set_text(self.path(name), text)

    def path(self, name):
        return str(self.folder / f"{name}.esq")

    def diagnostics(self):
        return with_big_stack(lambda: [self.db.diagnostics(self.path(n)) for n in self.files])

    def write(self, name, text):
        self.files[name] = text
        self.db.set_text(self.path(name), text)

    def edit(self, name, old, new):
        """The declarations that each query is run again for."""
        assert old in self.files[name]
        self.diagnostics()
        self.write(name, self.files[name].replace(old, new))
        with self.db.recording() as log:
            found = self.diagnostics()
        assert found == Project(self.folder, **self.files).diagnostics()
        rerun = {}
        for query, *args in log:
            if args and hasattr(args[0], "name") and not is_prelude(args[0].module):
                rerun.setdefault(query, set()).add(args[0].name)
        return rerun


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path, model=MODEL, layers=LAYERS)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("# The loss.", "# The squared loss,\n# of one example."),
        ("# one layer", "# just one layer"),
        ("    y * y", "    # and its square\n\n    # is the loss\n    y * y  # always"),
        ("import layers", "\n/* moved */\n\nimport layers"),
    ],
)
def test_a_comment_edit_rechecks_nothing(project, old, new):
    assert project.edit("model", old, new) == {}


def test_a_body_edit_rechecks_one_function(project):
    rerun = project.edit("model", "y * y", "y * y * 2")
    assert rerun["checked"] == rerun["problems"] == {"loss"}


def test_a_body_edit_reaches_only_the_derivatives_that_it_changes(project):
    rerun = project.edit("layers", "relu(x)", "floor(x)")
    assert rerun["checked"] == {"dense"}
    assert rerun["problems"] == {"dense", "slope"}
    warning = project.diagnostics()[0][0]
    assert (warning.code, warning.notes[0].file) == ("W0401", project.path("layers"))


@pytest.mark.parametrize(("old", "new"), [("-> f32 =", "-> f64 ="), ("= 3", "= 4")])
def test_a_signature_edit_rechecks_its_callers_in_other_files(project, old, new):
    assert project.edit("layers", old, new)["checked"] - {"WIDTH"} == {"dense", "loss"}


def test_a_new_declaration_rechecks_only_what_could_mean_it(project):
    rerun = project.edit("model", "fn other", "const missing = 1\nfn other")
    assert rerun["checked"] == {"missing", "other"}
    assert project.diagnostics() == [(), ()]


def test_files_are_read_from_disk_unless_their_text_is_set(tmp_path):
    db, model, layers = Database(), str(tmp_path / "model.esq"), tmp_path / "layers.esq"
    db.set_text(model, "import layers\nfn f() -> f32 = layers.dense([1, 2, 3])")

    def codes():
        return [found.code for found in db.program_diagnostics(model)]

    assert codes() == ["E0205"]
    layers.write_text(LAYERS, "utf-8-sig")
    db.reload(str(layers))
    assert codes() == []
    db.set_text(str(layers), "import model")
    assert codes() == ["E0206", "E0201", "E0206"]
    db.set_text(str(layers), None)
    assert codes() == []
    layers.unlink()
    db.reload(str(layers))
    assert codes() == ["E0205"]


def test_only_the_prelude_that_is_used_is_looked_at(project):
    with project.db.recording() as log:
        project.diagnostics()
    read = {
        args[0].name for query, *args in log if query == "parsed" and is_prelude(args[0].module)
    }
    assert read == {"relu"}


def test_memory_is_flat_over_many_edits(project):
    def type_names(start):
        for count in range(start, start + 400):
            project.write("model", f"{MODEL}\nfn new{count}() -> f32 = loss{count}(1)")
            project.db.diagnostics(project.path("model"))
        return len(project.db)

    assert type_names(400) >= type_names(800)


def test_random_edits_give_what_a_fresh_database_gives(tmp_path):
    cases = Path(__file__).with_name("cases")
    texts = [path.read_text("utf-8") for path in sorted(cases.glob("d*.esq"))]
    chooser = random.Random(1)
    for text in texts:
        project = Project(tmp_path, model=f"import layers\n{text}", layers=LAYERS)
        for count in range(60):
            name = chooser.choice(["model"] * 5 + ["layers"])
            words = re.findall(r"\w+|\W", project.files[name])
            words[chooser.randrange(len(words))] = chooser.choice([*words, "import model\n", ""])
            project.write(name, "".join(words))
            found = project.diagnostics()
            if count % 20 == 19:
                assert found == Project(tmp_path, **project.files).diagnostics()


def test_splitting_near_an_edit_finds_what_splitting_the_file_finds():
    chooser = random.Random(2)
    pieces = [
        "fn ",
        "fn f",
        "\n",
        "@",
        "@grad(w)\n",
        "# ",
        "/*",
        "*/",
        '"',
        "{",
        "}",
        "(",
        "pub ",
        "",
    ]
    for _ in range(30):
        text = (MODEL + LAYERS) * 3
        file = File("<edited>", text, False)
        for _ in range(12):
            at = chooser.randrange(len(text))
            text = text[:at] + chooser.choice(pieces) + text[at + chooser.choice([0, 0, 1, 30]) :]
            file.update(text)
            found = [file.declaration(ref) for ref, _ in file.heads]
            assert [(d.span.start, d.span.of(text), d.doc) for d in found] == split(text)


def test_declarations_that_have_gone_are_forgotten():
    db, sizes = Database(), []
    for count in range(900):
        db.set_text("<edited>", f"{LAYERS}fn new{count}(x: f32) -> f32 = x\n")
        assert not db.diagnostics("<edited>")
        assert all(db.checked(found.ref) for found in db.declarations("<edited>"))
        sizes.append(len(db))
    assert max(sizes[600:]) <= max(sizes[:600])
