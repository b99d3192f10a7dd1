"""Figures as Markdown, which reads well enough in a terminal too."""

from dataclasses import dataclass


def figure(value):
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def duration(seconds):
    units = (("s", 1), ("ms", 1e-3), ("µs", 1e-6))
    unit, size = next((each for each in units if seconds >= each[1]), ("ns", 1e-9))
    return f"{figure(seconds / size)} {unit}"


def times(ratio):
    return f"{figure(ratio)}×"


def table(heads, rows):
    lines = [heads, *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


@dataclass
class Target:
    what: str
    value: float
    at_least: float | None = None
    at_most: float | None = None
    unit: str = "×"

    def row(self):
        if self.at_most is None:
            bound, met = f"≥ {self.at_least:.3g}", self.value >= self.at_least
        else:
            bound, met = f"≤ {self.at_most:.3g}", self.value <= self.at_most
        verdict = "met" if met else "**missed**"
        return self.what, figure(self.value) + self.unit, bound + self.unit, verdict


def worst(what, values, **bound):
    """A target that each of the named values must meet."""
    name = (min if "at_least" in bound else max)(values, key=values.get)
    return Target(f"{what}, at worst ({name})", values[name], **bound)


def verdicts(*targets):
    return table(["What", "Measured", "Target", "Result"], [target.row() for target in targets])
