"""Real accidents, in processes of their own, lose nothing."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support.command import ESQUE, EXAMPLE, needs, spawn, succeeds, write

WRITERS = {
    "fmt": (["fmt", "model.esq"], "model.esq"),
    "build": (["build", "model.esq", "--emit=obj", "-o", "model.o"], "model.o"),
    "link": (["build", "model.esq", "-o", "model.so"], "model.so"),
}
RUN = [*ESQUE, "run", "model.esq", "--entry", "dloss_dw", "w=[1,2]", "x=[3,4]", "y=1"]
WITH_LITTLE_ROOM = [
    sys.executable,
    "-c",
    "import os, resource, sys; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100));"
    " os.execv(sys.argv[1], sys.argv[1:])",
]


@needs("cc")
@pytest.mark.parametrize("name", WRITERS)
def test_no_room_to_write(name):
    words, output = WRITERS[name]
    write(output, EXAMPLE)
    before = sorted(os.listdir())
    ran = spawn(*WITH_LITTLE_ROOM, *ESQUE, *words)
    assert ran.status and "too large" in ran.err and "Traceback" not in ran.err
    assert Path(output).read_text() == EXAMPLE and sorted(os.listdir()) == before


@needs("cc")
@pytest.mark.parametrize("name", WRITERS)
def test_a_kill_while_writing(name):
    words, output = WRITERS[name]
    write(output, EXAMPLE)
    script = "import os, esque.cli; os.fsync = lambda _: os.kill(os.getpid(), 9); esque.cli.main()"
    assert spawn(sys.executable, "-c", script, *words).status == -signal.SIGKILL
    assert Path(output).read_text() == EXAMPLE
    succeeds(spawn(*ESQUE, *words))
    assert Path(output).read_bytes() != EXAMPLE.encode()


def test_a_cache_that_is_full_then_shared_then_damaged(folder, monkeypatch):
    monkeypatch.setenv("ESQUE_CACHE_DIR", str(folder / "cache"))
    expected = succeeds(spawn(*WITH_LITTLE_ROOM, *RUN))
    assert "60" in expected and not list(folder.glob("cache/*/partial*"))
    runs = [subprocess.Popen(RUN, stdout=subprocess.PIPE, text=True) for _ in range(3)]
    assert [run.communicate()[0] for run in runs] == [expected] * 3
    entries = list(folder.glob("cache/*/*.code"))
    for entry in entries:
        entry.write_bytes(entry.read_bytes()[:-7])
    assert entries and succeeds(spawn(*RUN)) == expected


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_million_calls_take_no_more_memory():
    script = """if True:
        import esque, numpy
        f, w = esque.load("model.esq").dloss_dw, numpy.ones(100, "f")
        for calls in (10_000, 1_000_000):
            for _ in range(calls):
                f(w, w, 1.0)
            print(open("/proc/self/statm").read().split()[1])"""
    before, after = map(int, succeeds(spawn(sys.executable, "-c", script)).split())
    assert after - before < 100  # pages, where a leak of one byte a call would take 244
