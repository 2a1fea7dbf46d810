"""Sensors, their bands and their alarms, drawn with matplotlib."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ._types import Alarm, Track

try:
    from matplotlib import dates, pyplot
    from matplotlib.figure import Figure
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("plot() needs matplotlib: pip install matplotlib") from error

MOST_SENSORS = 8
# Earlier times are row numbers or durations.
EARLIEST_DATE = np.datetime64("1980")


def plot(bands: Mapping[str, Track], alarms: Sequence[Alarm], sensors: Sequence[str] | None) -> Figure:
    if not sensors:
        moved = [sensor["name"] for alarm in alarms for sensor in alarm["sensors"] if sensor["name"] in bands]
        sensors = list(dict.fromkeys([*moved, *bands]))[:MOST_SENSORS]
    tracks = [bands[name] for name in sensors]
    is_dated = max(track.time[-1] for track in tracks) >= EARLIEST_DATE or tracks[0].time[0] < np.datetime64(0, "s")

    def position(seconds: Any) -> Any:
        return (np.asarray(seconds) * 1e6).astype("datetime64[us]") if is_dated else seconds

    size = (10, 0.6 + 1.5 * len(sensors))
    figure, grid = pyplot.subplots(len(sensors), sharex=True, squeeze=False, figsize=size, layout="constrained")
    for axes, name, track in zip(grid[:, 0], sensors, tracks, strict=True):
        seconds = track.time.astype(np.int64) / 1e9
        axes.fill_between(position(seconds), track.low, track.high, color="C0", alpha=0.2, lw=0, label="normal")
        axes.plot(position(seconds), track.value, color="C0", lw=0.8, label="reading")
        for alarm in alarms:
            if any(sensor["name"] == name for sensor in alarm["sensors"]):
                end = seconds[-1] if alarm["ended_at"] is None else alarm["ended_at"]
                color = "C7" if alarm["severity"] == "info" else "C3"
                span = position(alarm["changed_at"]), position(end)
                axes.axvspan(*span, color=color, alpha=0.12, lw=0, label=f"change ({alarm['severity']})")
                axes.axvline(position(alarm["raised_at"]), color=color, lw=1, ls="--", label="alarm raised")
        axes.set_title(name, loc="left", fontsize="medium", parse_math=False)
    if is_dated:
        axis = grid[-1, 0].xaxis
        axis.set_major_formatter(dates.ConciseDateFormatter(axis.get_major_locator()))  # type: ignore[no-untyped-call]
    legend = {label: mark for axes in grid[:, 0] for mark, label in zip(*axes.get_legend_handles_labels(), strict=True)}
    figure.legend(legend.values(), legend.keys(), loc="outside upper right", ncols=len(legend), frameon=False)
    return figure
