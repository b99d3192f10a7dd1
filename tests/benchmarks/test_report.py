"""The suite refuses wrong results, and its verdicts follow from its figures."""

import numpy as np
import pytest

import gradients
import page
import run
from workloads import check_agreement


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [([1, 2], [1, 2.001]), ([0, 0], [0, 0]), ([1, np.nan], [1, np.nan]), ([1, 1], [1])],
)
def test_wrong_results_are_refused(ours, theirs):
    with pytest.raises(ValueError, match="sample"):
        check_agreement("sample", np.float64(ours), np.float64(theirs))


def test_verdicts():
    results = {
        "quick": {"esque": 1, "JAX": 18, "PyTorch": 50, "C": 1, "function": 0.5},
        "dot, 1,000": {"esque": 1, "JAX": 99, "PyTorch": 99, "C": 9, "function": 1},
        "slow": {"esque": 4, "JAX": 9, "PyTorch": 2, "C": 1, "function": 1},
    }
    _, verdicts = gradients.one_core_report(results)
    rows = [[cell.strip() for cell in line.split("|")] for line in verdicts.splitlines()[2:]]
    assert [(row[2], row[4]) for row in rows] == [
        ("3.00×", "met"),
        ("2.00×", "**missed**"),
        ("2.00×", "**missed**"),
        ("4.00×", "met"),
    ]
    assert "(slow)" in rows[1][1]


@pytest.mark.parametrize("name", ["hardware", *run.SECTIONS])
def test_a_section_is_rewritten_alone(name):
    text = page.PAGE.read_text("utf-8")
    once = page.with_section(text, name, "OLD FIGURES")
    twice = page.with_section(once, name, "NEW FIGURES")
    assert twice == once.replace("OLD FIGURES", "NEW FIGURES") != once
    assert twice.count("<!--") == text.count("<!--")
