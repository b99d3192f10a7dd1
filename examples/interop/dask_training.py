"""Data-parallel gradient descent on a local Dask cluster, on scikit-learn's diabetes data.

The compiled function is pickled to the workers like any other. To use more machines, give `Client`
a scheduler's address: the workers need esque installed, but not the source file.

python examples/interop/dask_training.py
"""

from pathlib import Path

import numpy as np
from distributed import Client, LocalCluster

import esque

SHARDS, STEPS, RATE = 4, 40, 0.2


def diabetes():
    from sklearn.datasets import load_diabetes  # here, since the workers import this file too

    x, y = load_diabetes(return_X_y=True)
    return x / x.std(axis=0), y


def descend(gradients, features):
    w, b = np.zeros(features), 0.0
    for _ in range(STEPS):
        loss, d_w, d_b = gradients(w, b)
        w, b = w - RATE * d_w, b - RATE * d_b
    return loss, w, b


def train_here(step, x, y):
    return descend(lambda w, b: step(w, b, x, y), x.shape[1])


def train_on(client, step, x, y):
    rows = np.array_split(np.arange(len(y)), SHARDS)
    xs, ys = client.scatter([x[r] for r in rows]), client.scatter([y[r] for r in rows])

    def gradients(w, b):
        results = client.gather([client.submit(step, w, b, *shard) for shard in zip(xs, ys)])
        # The loss is a mean, so each shard counts by its size.
        return [np.average(part, axis=0, weights=[len(r) for r in rows]) for part in zip(*results)]

    return descend(gradients, x.shape[1])


def main():
    step = esque.load(Path(__file__).with_name("regression.esq")).step
    x, y = diabetes()
    local_only = {"host": "127.0.0.1", "dashboard_address": None}
    # Even without a dashboard, the scheduler serves a status page: keep that local too.
    status_page = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, scheduler_kwargs=status_page, **local_only
    )
    with cluster, Client(cluster) as client:
        loss, w, b = train_on(client, step, x, y)
    alone, w_alone, b_alone = train_here(step, x, y)
    print(f"loss on the cluster: {loss:.6f}")
    print(f"loss in one process: {alone:.6f}")
    print(f"largest difference in a parameter: {np.abs(np.r_[w - w_alone, b - b_alone]).max():.1e}")


if __name__ == "__main__":
    main()
