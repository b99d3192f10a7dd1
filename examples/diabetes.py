"""Fits regression.esq to the diabetes data of Efron, Hastie, Johnstone and Tibshirani (2004).

The data set comes with scikit-learn, whose own solver gives the answer to compare with.
"""

from pathlib import Path

import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Ridge

import esque

RIDGE = 10.0


def fit_both():
    """The weights followed by the intercept: esque's, then scikit-learn's."""
    x, y = load_diabetes(return_X_y=True)
    x = x / x.std(axis=0)
    ours = esque.load(Path(__file__).with_name("regression.esq")).fit(x, y, RIDGE, 2000)
    theirs = Ridge(alpha=RIDGE).fit(x, y)
    return np.append(ours.w, ours.b), np.append(theirs.coef_, theirs.intercept_)


if __name__ == "__main__":
    ours, theirs = fit_both()
    print("weights and intercept:", ours.round(3))
    print(f"largest difference from scikit-learn: {np.abs(ours - theirs).max():.1e}")
