"""Usage: python.py LIBRARY. The CPU time of a reading in the Python package, beside the library's and its peers'.

LIBRARY is `python/examples/library.rs`, built with the same profile as the package.
"""

import subprocess
import sys
import time
from collections.abc import Callable
from importlib.metadata import version

import numpy as np
import onset
import pandas as pd
import polars as pl
import ruptures  # type: ignore[import-untyped]
from krcf import RandomCutForest
from river.drift import ADWIN

ROWS, WIDTH, ROUNDS = 50_000, 8, 3
# The peers that are far slower get fewer rows.
FEW_ROWS = 4000
NOISE = np.random.default_rng(1).standard_normal((ROWS, WIDTH))


def show(name: str, rows: int, run: Callable[[], object]) -> None:
    def once() -> float:
        start = time.process_time()
        run()
        return time.process_time() - start

    print(f"{name:<44} {min(once() for _ in range(ROUNDS)) * 1e9 / rows / WIDTH:>7.0f} ns a reading", flush=True)


def main() -> None:
    library = min(
        float(subprocess.check_output([sys.argv[1], str(WIDTH)], input=NOISE.tobytes())) for _ in range(ROUNDS)
    )
    print(f"{'onset, in Rust':<44} {library:>7.0f} ns a reading")
    names = [f"s{column}" for column in range(WIDTH)]
    frame = pd.DataFrame(NOISE, columns=names).assign(time=pd.date_range("2026", periods=ROWS, freq="s"))
    polars, long, rows = pl.from_pandas(frame), frame.melt("time", var_name="name"), NOISE.tolist()
    show("onset.detect, NumPy", ROWS, lambda: onset.detect(NOISE))
    show("onset.detect, pandas", ROWS, lambda: onset.detect(frame))
    show("onset.detect, polars", ROWS, lambda: onset.detect(polars))
    show("onset.detect, a long pandas frame", ROWS, lambda: onset.detect(long))
    readings = [dict(zip(names, row, strict=True)) for row in rows]
    show("onset.Detector.observe", ROWS, lambda: list(map(onset.Detector().observe, readings)))

    def forest() -> None:
        model = RandomCutForest({"dimensions": WIDTH, "shingle_size": 4, "random_seed": 1})
        for row in rows[:FEW_ROWS]:
            model.score(row)
            model.update(row)

    columns = NOISE.T.tolist()
    show(f"river {version('river')} ADWIN", ROWS, lambda: [list(map(ADWIN().update, column)) for column in columns])
    kernel = ruptures.KernelCPD(kernel="linear")
    show(f"ruptures {version('ruptures')} PELT in C", FEW_ROWS, lambda: kernel.fit_predict(NOISE[:FEW_ROWS], pen=50))
    show(f"krcf {version('krcf')} Random Cut Forest", FEW_ROWS, forest)


if __name__ == "__main__":
    main()
