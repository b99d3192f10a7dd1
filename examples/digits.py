"""Trains mlp.esq and convnet.esq on the handwritten digits of Alpaydin and Kaynak (1998).

The data set comes with scikit-learn. A quarter of it is held out to measure accuracy.
"""

from pathlib import Path

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import esque


def held_out_accuracy(name):
    pixels, labels = load_digits(return_X_y=True)
    x, x_test, y, y_test = train_test_split(pixels / 16, labels, test_size=0.25, random_state=0)
    model = esque.load(Path(__file__).with_name(f"{name}.esq"))
    net = model.train(x, y, 600)
    return (model.predict(net, x_test) == y_test).mean()


if __name__ == "__main__":
    for name in ("mlp", "convnet"):
        print(f"{name}: {held_out_accuracy(name):.1%} of held-out digits")
