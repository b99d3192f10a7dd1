"""A `main` that calls a random program on given arguments, and its run under valgrind."""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from esque.errors import RunError
from fuzz.outcomes import transcript

_VALGRIND = "valgrind -q --error-exitcode=9 --leak-check=full --errors-for-leak-kinds=all"
_DONE = "(done)"


def shown(sample):
    """Declares `show`, which prints the function's results and its gradient."""
    params = sample.params
    calls = [f"f[N, M]({', '.join(name for name in params if name != 'dy')})"]
    calls += [f"gradient[N, M]({', '.join(params)})"] * sample.is_differentiable
    head = ", ".join(f"{name}: {type}" for name, type in params.items())
    body = "".join(f"print({call}); " for call in calls)
    return f"@io @noinline fn show[N, M]({head}) {{ {body}}}\n"


def main(sample, calls):
    """Calls `show` on each list of arguments. The compiler cannot see their sizes."""
    text, body = "@noinline fn hidden(n: i32) -> i32 = n\n", ""
    for number, args in enumerate(calls):
        sizes, values = args[: -len(sample.params)], args[-len(sample.params) :]
        passed = ", ".join(map(_written, values, sample.params.values()))
        text += f"@io fn call{number}[N, M]() = show[N, M]({passed})\n"
        body += "".join(f"let {name} = hidden({size}); " for name, size in zip("nm", sizes))
        body += f'call{number}{"[n, m]" * bool(sizes)}(); print_str("{_DONE}"); '
    return f"{text}@io fn main() {{ {body}}}\n"


def _written(value, type):
    """A tensor is copied from its literal, so that valgrind knows where it ends."""
    if not type.rank:
        return repr(value.item())
    if not value.size:
        return f"zeros({', '.join(type.shape)})"
    indices = [f"i{axis}" for axis in range(type.rank)]
    data = f"let data: {type.of(str(value.size))} = {np.ravel(value).tolist()}"
    flat = "0"
    for index, dim in zip(indices, type.shape):
        flat = f"({flat}) * ({dim}) + {index}"
    return f"({data} in tabulate({', '.join(type.shape)}, |{', '.join(indices)}| data[{flat}]))"


def under_valgrind(executable):
    """The outcome of each call, up to the first that fails."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "random")
        path.write_bytes(executable)
        path.chmod(0o755)
        command = [*_VALGRIND.split(), "--show-leak-kinds=all", path]
        environment = {**os.environ, "ESQUE_NUM_THREADS": "2"}
        done = subprocess.run(command, capture_output=True, env=environment, timeout=300)
    complaint = done.stderr.decode()
    assert done.returncode == (101 if complaint else 0), f"status {done.returncode}\n{complaint}"
    error = RunError(complaint.removeprefix("error: ").removesuffix("\n"))
    return [*map(transcript, done.stdout.decode().split(_DONE)[:-1]), *[error] * bool(complaint)]
