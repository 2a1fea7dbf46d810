"""F1 of two peers' pages on labelled recordings, each at its best threshold for the set: `accuracy_peers.py SET...`.

The folders and the scoring rule are those of docs/accuracy.md.
"""

import csv
import gzip
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
from krcf import RandomCutForest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Array = NDArray[np.float64]
MERGE, EARLY, LATE, SHORTEST, WINDOW = 30, 2, 5, 3, 30


class Recording:
    def __init__(self, folder: Path) -> None:
        with gzip.open(folder / "readings.csv.gz", "rt") as lines:
            table = np.array([[float(x or "nan") for x in row] for row in list(csv.reader(lines))[1:]])
        times, self.values = table[:, 0], np.nan_to_num(table[:, 1:])
        until = folder / "learn_until"
        self.first = int(np.searchsorted(times, float(until.read_text()))) if until.exists() else len(times) // 5
        self.faults: list[list[int]] = []
        with (folder / "incidents.csv").open() as lines:
            spans = sorted((float(row["start"]), float(row["end"])) for row in csv.DictReader(lines))
        for start, end in spans:
            first, last = int(np.searchsorted(times, start)), int(np.searchsorted(times, end, "right")) - 1
            if self.faults and first - self.faults[-1][1] <= MERGE:
                self.faults[-1][1] = max(self.faults[-1][1], last)
            else:
                self.faults.append([first, last])

    def tally(self, scores: Array, threshold: float) -> Array:
        """Faults found, faults, and other pages. A page comes when the score is high after 30 readings that were not."""
        high = np.flatnonzero(scores > threshold)
        pages = high[np.diff(high, prepend=-2 * MERGE) > MERGE]
        pages = pages[pages >= self.first]
        found = count = excused = 0
        for first, last in self.faults:
            inside = int(((pages >= first - EARLY) & (pages <= last + LATE)).sum())
            if last - first + 1 >= SHORTEST and first >= self.first:
                found, count = found + min(inside, 1), count + 1
            else:
                excused += inside
        return np.array([found, count, len(pages) - found - excused], float)


def rule(values: Array) -> Array:
    """Standard deviations from the median of the last 30 readings, for the sensor that is furthest."""
    scores = np.zeros(len(values))
    for column in values.T:
        past = sliding_window_view(column[:-1], WINDOW)
        off = abs(column[WINDOW:] - np.median(past, axis=1)) / (past.std(axis=1) + 0.01 * column.std() + 1e-12)
        scores[WINDOW:] = np.maximum(scores[WINDOW:], off)
    return scores


def forest(values: Array) -> Array:
    trees = RandomCutForest({"dimensions": values.shape[1], "shingle_size": 4, "random_seed": 1})
    scores = []
    for row in values.tolist():
        scores.append(trees.score(row))
        trees.update(row)
    return np.array(scores)


def best_f1(recordings: list[Recording], peer: Callable[[Array], Array]) -> float:
    scores = [peer(recording.values) for recording in recordings]
    best = 0.0
    for threshold in np.quantile(np.concatenate(scores), 1 - np.geomspace(1e-5, 0.2, 60)):
        found, count, other = np.sum([r.tally(s, threshold) for r, s in zip(recordings, scores, strict=True)], axis=0)
        best = max(best, 2 * found / (count + found + other))
    return best


if __name__ == "__main__":
    for folder in map(Path, sys.argv[1:]):
        recordings = [Recording(path) for path in sorted(folder.iterdir())]
        print(f"{folder.name}: rule {best_f1(recordings, rule):.2f}, forest {best_f1(recordings, forest):.2f}", flush=True)
