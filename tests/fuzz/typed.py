"""The types of the expressions that the generator writes."""

from typing import NamedTuple

# Every program is written with `f64`; some are then converted to `f32` as a whole.
# Where it says `double`, it has an `f64` either way.
FLOAT, BOOL, STRING = "f64", "bool", "string"
INTEGERS = ["i32", "i64", "u8", "i8", "i16", "u16", "u32", "u64"]
PAIR, TREE, BAG = RECORDS = ["Pair[N]", "Tree[N]", "Bag"]
COUNT = "count"  # an `i32` that is small and never negative
# The name of an input whose elements are about 10⁹, and in which no derivative is taken.
LARGE = "large"


class Type(NamedTuple):
    element: str
    shape: tuple = ()

    def __str__(self):
        element = "i32" if self.element == COUNT else self.element
        return f"{element}[{', '.join(self.shape)}]" if self.shape else element

    @property
    def rank(self):
        return len(self.shape)

    @property
    def row(self):
        return self.of(*self.shape[1:])

    def of(self, *shape):
        return Type(self.element, shape)

    def holding(self, element):
        return Type(element, self.shape)

    def with_axis(self, axis, dim):
        return self.of(*self.shape[:axis], dim, *self.shape[axis:])

    def without_axis(self, axis):
        return self.of(*self.shape[:axis], *self.shape[axis + 1 :])

    def resized(self, axis, dim):
        return self.without_axis(axis).with_axis(axis, dim)


REAL, INDEX, CONDITION, TEXT = Type(FLOAT), Type(COUNT), Type(BOOL), Type(STRING)
FLOATS, NUMBERS = [FLOAT], [FLOAT, *INTEGERS]
DATA = [*NUMBERS, BOOL, STRING, *RECORDS]
ANYTHING = [*DATA, COUNT]
