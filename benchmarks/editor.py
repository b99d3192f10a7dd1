"""Times the language server over the wire: `python benchmarks/editor.py [--edits N]`.

Each time runs from writing a message to having read and decoded the answer.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CAPABILITIES = {
    "textDocument": {"hover": {"contentFormat": ["markdown"]}},
    "workspace": {"textDocumentContent": {}},
}
SCREEN_LINES = 50
UNIT = """\
# The parameters of model {n}.
struct Model{n}[I, H] {{ w: f32[I, H], b: f32[H], v: f32[H] }}

fn predict{n}[I, H](m: Model{n}[I, H], x: f32[I]) -> f32 {{
    let hidden = tanh(x @ m.w .+ m.b)
    let scale = 1.0 / sqrt(H as f32)
    +/(hidden .* m.v) * scale + {earlier}
}}

fn loss{n}[B, I, H](m: Model{n}[I, H], xs: f32[B, I], ys: f32[B]) -> f32 {{
    let errors = map(xs, ys, |x, y| {{
        let err = predict{n}(m, x) - y
        if abs(err) < 1.0 {{ err * err / 2 }} else {{ abs(err) - 0.5 }}
    }})
    mean(errors) + 0.01 * sum(m.w .* m.w)
}}

fn smooth{n}[N](v: f32[N]) -> f32 =
    scan(0.0, |state, item| 0.9 * state + 0.1 * item, v) |> softmax |> sum

@grad(m)
fn dloss{n}[B, I, H](m: Model{n}[I, H], xs: f32[B, I], ys: f32[B]) -> Model{n}[I, H] =
    loss{n}(m, xs, ys)


"""


def program(lines):
    count = lines // UNIT.count("\n")
    return "".join(UNIT.format(n=n, earlier=f"smooth{max(0, n - 1)}(x)") for n in range(count))


class Editor:
    """A server with one open file."""

    def __init__(self, folder, lines):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen([sys.executable, "-m", "esque_lsp"], **pipes)
        self.document = {"uri": (folder / "model.esq").as_uri()}
        self.lines = program(lines).split("\n")
        self.version = self.requests = 0
        self.diagnosed = -1
        self.request("initialize", {"capabilities": CAPABILITIES, "rootUri": folder.as_uri()})
        self.send("initialized", {})

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.communicate()

    def send(self, method, params, **more):
        body = json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **more}).encode()
        self.process.stdin.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
        self.process.stdin.flush()

    def receive(self):
        headers = dict(line.split(b": ") for line in iter(self.process.stdout.readline, b"\r\n"))
        message = json.loads(self.process.stdout.read(int(headers[b"Content-Length"])))
        if message.get("method") == "textDocument/publishDiagnostics":
            self.diagnosed, self.diagnosed_at = message["params"]["version"], time.perf_counter()
            self.diagnostics = message["params"]["diagnostics"]
        return message

    def request(self, method, params):
        self.requests += 1
        self.send(method, params, id=self.requests)
        while (message := self.receive()).get("id") != self.requests:
            pass
        return message["result"]

    def ask(self, method, **params):
        found = self.request(f"textDocument/{method}", {"textDocument": self.document, **params})
        assert found, method
        return found

    def open(self):
        item = {"languageId": "esque", "version": 0, "text": "\n".join(self.lines)}
        self.send("textDocument/didOpen", {"textDocument": self.document | item})

    def await_diagnostics(self):
        while self.diagnosed != self.version:
            self.receive()
        return self.diagnostics

    def places(self, text):
        """The position of the end of each occurrence."""
        found = ((n, line.find(text)) for n, line in enumerate(self.lines))
        return [{"line": n, "character": at + len(text)} for n, at in found if at >= 0]

    def edit(self, start, length, text):
        self.version += 1
        end = start | {"character": start["character"] + length}
        changes = [{"range": {"start": start, "end": end}, "text": text}]
        document = self.document | {"version": self.version}
        self.send("textDocument/didChange", {"textDocument": document, "contentChanges": changes})

    def keystrokes(self, count):
        """Types into one body after another, through broken states, and deletes what it typed."""
        typed, places = " * exp(scale + {})", self.places("sqrt(H as f32)")
        edits = []
        while len(edits) < count:
            start, text = places[len(edits) * 7 % len(places)], typed.format(len(edits))
            edits += [
                (start | {"character": start["character"] + n}, 0, c) for n, c in enumerate(text)
            ]
            edits.append((start, len(text), ""))
        return edits

    def type(self, edit):
        self.edit(*edit)
        self.await_diagnostics()

    def megabytes(self):
        return (
            int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(self.process.pid)])) / 1024
        )


def milliseconds(work, items):
    times = []
    for item in items:
        start = time.perf_counter()
        work(item)
        times.append(1000 * (time.perf_counter() - start))
    return times


def report(what, value, unit, target=None):
    verdict = (
        "" if target is None else f"target {target:g}: {'met' if value <= target else 'MISSED'}"
    )
    print(f"{what:52} {value:8.2f} {unit:3} {verdict}", flush=True)


def opening(editor):
    start = time.perf_counter()
    editor.open()
    editor.ask("hover", position=editor.places("struct Mod")[0])
    report("Opening 5,000 lines: a hover sent at once", time.perf_counter() - start, "s")
    assert editor.await_diagnostics() == []
    report("Opening 5,000 lines: diagnostics", editor.diagnosed_at - start, "s", 3)


def requests(editor):
    def screen(start):
        return {"start": start, "end": {"line": start["line"] + SCREEN_LINES, "character": 0}}

    def hover(position):
        return editor.ask("hover", position=position)["contents"]["value"]

    def gradient(position):
        assert "Reverse pass" in hover(position)

    time.sleep(1)  # a person takes longer than this to reach for the mouse
    first, *others = milliseconds(gradient, editor.places("@gra")[::10])
    report("First gradient hover", first, "ms", 100)
    report("First hover on each other gradient, median", statistics.median(others), "ms", 100)
    cases = {
        "Hover on an expression": (hover, "tanh(x "),
        "Hover on a variable, with its adjoint": (hover, "let hid"),
        "Completion of a name": (lambda at: editor.ask("completion", position=at), "* sc"),
        "Completion of a field": (lambda at: editor.ask("completion", position=at), "@ m."),
        "Hints for one screen": (lambda at: editor.ask("inlayHint", range=screen(at)), "struct"),
    }
    for what, (work, text) in cases.items():
        times = milliseconds(work, editor.places(text)[::10] * 3)
        report(f"{what}, median", statistics.median(times), "ms", 10)


def after_keystrokes(editor):
    """Each request follows an edit at once, so it pays for checking that edit."""

    def edit_then(method):
        def work(position):
            editor.edit(position | {"character": 0}, 1, "\t" if editor.version % 2 else " ")
            editor.ask(method, position=position)

        return work

    for what, method, text in [
        ("Completion straight after an edit", "completion", "* sc"),
        ("Adjoint hover straight after an edit", "hover", "let hid"),
    ]:
        times = milliseconds(
            edit_then(method), [at for at in editor.places(text)[::10] for _ in "ab"]
        )
        report(f"{what}, median", statistics.median(times), "ms")
    editor.await_diagnostics()


def typing(large, small):
    """The two files take turns, so that both meet the same load on the machine."""
    times = {large: [], small: []}
    for edits in zip(large.keystrokes(400), small.keystrokes(400)):
        for editor, edit in zip(times, edits):
            times[editor] += milliseconds(editor.type, [edit])
    medians = [statistics.median(each) for each in times.values()]
    report("Keystroke to diagnostics, 5,000 lines, median", medians[0], "ms", 30)
    report("The same, 95th percentile", statistics.quantiles(times[large], n=20)[-1], "ms", 100)
    report("Keystroke to diagnostics, 500 lines, median", medians[1], "ms")
    report("5,000 lines against 500", medians[0] / medians[1], "x", 2)


def memory(editor, count):
    sizes, hovered = [], editor.places("let hid")
    for number, edit in enumerate(editor.keystrokes(count)[:count], 1):
        editor.type(edit)
        if number % 20 == 0:
            editor.ask("hover", position=hovered[number // 20 % len(hovered)])
        if number in (count // 10, count):
            sizes.append(editor.megabytes())
            report(f"Memory after {number:,} edits, 500 lines", sizes[-1], "MB")
    report("The later against the earlier", sizes[1] / sizes[0], "x", 1.1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--edits", type=int, default=10_000, help="for the memory figures; 0 for none"
    )
    edits = parser.parse_args().edits
    with tempfile.TemporaryDirectory() as folder, Editor(Path(folder), 5000) as large:
        opening(large)
        requests(large)
        after_keystrokes(large)
        with Editor(Path(folder), 500) as small:
            small.open()
            small.await_diagnostics()
            time.sleep(1)
            typing(large, small)
    if edits >= 10:
        with tempfile.TemporaryDirectory() as folder, Editor(Path(folder), 500) as editor:
            editor.open()
            memory(editor, edits)


if __name__ == "__main__":
    main()
