"""CPU time for one reading of river's ADWIN, the peer of `cargo bench --bench learned`. Needs numpy and river."""

import time
from importlib.metadata import version

import numpy as np
from river.drift import ADWIN

READINGS = 1_000_000


def nanoseconds_a_reading(values: list[float]) -> float:
    update = ADWIN().update
    start = time.process_time()
    for value in values:
        update(value)
    return (time.process_time() - start) * 1e9 / len(values)


if __name__ == "__main__":
    noise = np.random.default_rng(1).standard_normal(READINGS).tolist()
    print(f"river {version('river')} ADWIN, noise: {nanoseconds_a_reading(noise):.0f} ns a reading")
