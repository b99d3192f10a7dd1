"""A file is one module, whichever symbolic links lead to it."""

import pickle

import pytest

import esque
from esque.base.stack import with_big_stack
from esque.semantics.database import Semantics

MAIN = "import lib.shapes\nimport other.make\nfn f() -> i32 = shapes.get(make.new())"


@pytest.fixture
def project(tmp_path):
    for folder in ("shared", "app"):
        (tmp_path / folder).mkdir()
    (tmp_path / "shared/shapes.esq").write_text("struct P { n: i32 }\nfn get(p: P) -> i32 = p.n")
    (tmp_path / "shared/make.esq").write_text("import shapes\nfn new() -> shapes.P = shapes.P(1)")
    for name in ("lib", "other"):
        (tmp_path / "app" / name).symlink_to("../shared")
    (tmp_path / "app/main.esq").write_text(MAIN)
    return tmp_path


def test_links_to_a_folder(project):
    assert esque.load(project / "app/main.esq").f() == 1


@pytest.mark.parametrize("names", [["make"], ["make", "shapes"]])
def test_links_to_files(project, names):
    (project / "app/other").unlink()
    (project / "app/other").mkdir()
    for name in names:
        (project / f"app/other/{name}.esq").symlink_to(project / f"shared/{name}.esq")
    assert esque.load(project / "app/main.esq").f() == 1


def test_a_linked_file_imports_what_is_beside_the_link(project):
    (project / "app/make.esq").symlink_to("../shared/make.esq")
    (project / "app/shapes.esq").write_text("struct P { other: i32 }")
    assert esque.load(project / "app/make.esq").new().other == 1


def test_a_link_that_changes_is_followed(project):
    main, db = project / "app/main.esq", Semantics()
    main.write_text("import lib.shapes\nfn f() -> i32 = shapes.get(shapes.P(1))")
    assert esque.load(main).f() == 1
    before = with_big_stack(db.modules, str(main))
    (project / "shapes.esq").write_text("struct P { n: i32 }\nfn get(p: P) -> i32 = 2")
    (project / "app/lib").unlink()
    (project / "app/lib").symlink_to("..")
    assert esque.load(main).f() == 2
    with_big_stack(db.relink, str(main))
    assert with_big_stack(db.modules, str(main)) == (before[0], db.normal(f"{project}/shapes.esq"))


def test_a_pickle_does_not_need_the_link(project):
    main = project / "app/main.esq"
    main.write_text("import lib.make\nfn f() -> i32 = make.new().n")
    stored = pickle.dumps(esque.load(main).f)
    (project / "app/lib").unlink()
    assert pickle.loads(stored)() == 1


def test_a_cycle_through_a_link_is_reported(project):
    (project / "app/again").symlink_to(".")
    (project / "app/main.esq").write_text("import again.main")
    with pytest.raises(esque.CompileError, match="cycle"):
        esque.load(project / "app/main.esq")
