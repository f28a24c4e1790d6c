"""Adding two vectors in a Python loop, and in one call."""

import timeit

import numpy as np

a, b = np.random.default_rng(0).normal(size=(2, 10_000))


def in_a_loop(a, b):
    total = np.empty(len(a))
    for i in range(len(a)):
        total[i] = a[i] + b[i]
    return total


def in_one_call(a, b):
    return a + b


def seconds(add):
    """The best of five runs of ten calls, since other work on the machine only ever adds time."""
    return min(timeit.repeat(lambda: add(a, b), number=10, repeat=5)) / 10


loop, call = seconds(in_a_loop), seconds(in_one_call)
print(f"in a loop:   {loop * 1e6:8.1f} microseconds")
print(f"in one call: {call * 1e6:8.1f} microseconds, {loop / call:.0f} times as fast")
print("same sums:", np.array_equal(in_a_loop(a, b), in_one_call(a, b)))
