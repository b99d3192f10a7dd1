"""What it costs to compile a network of several files, and to compile it again after an edit."""

import shutil
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

import esque
from measure import import_compiler, isolated, seconds
from tables import duration, table, times, verdicts, worst
from workloads import Random

NETWORKS = Path(__file__).parent / "networks"

# Each edit replaces text in one function.
COMMENT = ("layers.esq", "fn dense", "# A comment.\nfn dense")
UNRELATED = ("layers.esq", "fn dense", "fn twice(x: f32) -> f32 = 2 * x\n\nfn dense")
TRANSFORMER_EDITS = {
    "head": ("transformer.esq", "./ sqrt(E as f32)", "./ (E as f32)"),
    "mlp": ("transformer.esq", "gelu(", "tanh("),
    "block": ("transformer.esq", "x .+ mlp(", "x .+ 0.5 .* mlp("),
    "loss": ("transformer.esq", "|text| logits(model, text)", "|text| 2 .* logits(model, text)"),
    "step": ("adamw.esq", "0.01 .* p", "0.02 .* p"),
}
RESNET_EDITS = {
    "batch_norm": ("resnet.esq", "1e-5", "1e-4"),
    "basic": ("resnet.esq", "relu(x .+ conv(", "relu(x .+ 0.5 .* conv("),
    "logits": ("resnet.esq", "mean(x[b, c])", "sum(x[b, c])"),
}
# The blocks as twelve fields and twelve calls, in place of a tensor and a loop.
WRITTEN_OUT = [
    ("transformer.esq", "blocks: Block[E][12],", " ".join(f"b{k}: Block[E]," for k in range(12))),
    (
        "transformer.esq",
        "fold(model.tokens[text] .+ model.positions, |x, p| block(p, x), model.blocks)",
        "model.tokens[text] .+ model.positions"
        + "".join(f"\n    let x = block(model.b{k}, x)" for k in range(12)),
    ),
]


def edit(folder, name, old, new):
    text = (folder / name).read_text("utf-8")
    if old not in text:
        raise ValueError(f"{name} does not hold {old!r}")
    (folder / name).write_text(text.replace(old, new, 1), "utf-8")


def transformer(folder, B=2, V=11, T=3, E=2):
    """A call of the training step."""
    m, r, D = esque.load(folder / "transformer.esq"), Random(), 12 * E

    def norm():
        return m.layers.Norm(1 + r.f32(D, scale=0.1), r.f32(D, scale=0.1))

    def dense(inputs, outputs):
        return m.layers.Dense(r.f32(inputs, outputs, scale=inputs**-0.5), r.f32(outputs, scale=0.1))

    def block():
        attention = norm(), dense(D, 3 * D), dense(D, D)
        return m.Block(*attention, norm(), dense(D, 4 * D), dense(4 * D, D))

    blocks = [block() for _ in range(12)]
    is_stacked = "blocks:" in (folder / "transformer.esq").read_text("utf-8")
    embeddings = r.f32(V, D, scale=0.1), r.f32(T, D, scale=0.1)
    model = m.Model(*embeddings, *([blocks] if is_stacked else blocks), norm())
    texts, following = r.integers(V, size=(2, B, T), dtype=np.int32)
    return partial(m.train, model, model, model, texts, following, 1)


def resnet(folder, B=2):
    """A call of the gradient."""
    m, r = esque.load(folder / "resnet.esq"), Random()

    def conv(inputs, outputs, side=3):
        w = r.f32(outputs, inputs, side, side, scale=inputs**-0.5 / side)
        return m.Conv(w, 1 + r.f32(outputs, scale=0.1), r.f32(outputs, scale=0.1))

    def basic(n):
        return m.Basic(conv(n, n), conv(n, n))

    def stage(n):
        halving = m.Halving(conv(n, 2 * n), conv(2 * n, 2 * n), conv(n, 2 * n, 1))
        return m.Stage(halving, basic(2 * n))

    classes = m.layers.Dense(r.f32(512, 10, scale=0.05), r.f32(10))
    net = m.Net(conv(3, 64), basic(64), basic(64), stage(64), stage(128), stage(256), classes)
    return partial(m.gradient, net, r.f32(B, 3, 32, 32), r.integers(10, size=B, dtype=np.int32))


def first_call(model, folder):
    """From source to the first result, less the time that the same takes once all is in memory."""
    import_compiler()
    first = seconds(lambda: model(folder)())
    call = model(folder)
    call()
    return first - seconds(lambda: model(folder)) - seconds(call)


def costs(model, spelling, edits):
    """Each edit is made to the first text, in a new process that finds the cache as it is."""
    with tempfile.TemporaryDirectory() as scratch:
        folder, found = Path(scratch, "model"), {}
        for name, changes in {"cold": [], **{name: [e] for name, e in edits.items()}}.items():
            shutil.copytree(NETWORKS, folder, dirs_exist_ok=True)
            for change in (*spelling, *changes):
                edit(folder, *change)
            cache = str(Path(scratch, "cache"))
            found[name] = isolated(first_call, model, folder, cores=2, ESQUE_CACHE_DIR=cache)
        return found


def report():
    models = {
        "transformer, blocks in a loop": (transformer, [], TRANSFORMER_EDITS),
        "transformer, blocks written out": (transformer, WRITTEN_OUT, TRANSFORMER_EDITS),
        "ResNet-18": (resnet, [], RESNET_EDITS),
    }
    rows, shares = [], {}
    for name, (model, spelling, edits) in models.items():
        found = costs(model, spelling, {"comment": COMMENT, "unrelated": UNRELATED} | edits)
        share = {function: found[function] / found["cold"] for function in edits}
        shares[name] = median(share.values())
        each = ", ".join(f"`{function}` {times(ratio)}" for function, ratio in share.items())
        rows.append([name, *(duration(found[k]) for k in ("cold", "comment", "unrelated")), each])
    heads = ["Network", "Cold", "A comment", "Another function", "An edit ÷ cold"]
    return table(heads, rows), verdicts(worst("The median edit", shares, at_most=1 / 3))
