"""Writes the files in this folder, which hold the same two rows. It needs openpyxl, pandas, polars and pyarrow."""

from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

HERE = Path(__file__).parent
TIMES = [datetime.fromisoformat("2026-01-13 10:00:00"), datetime.fromisoformat("2026-01-13 10:01:00.5")]
COLUMNS = {"flow": [1.234, 12.0], "level": [-2.5, None], "pump": [True, False]}
VALUES = list(zip(*COLUMNS.values(), strict=True))
TABLE = [["time", *COLUMNS], *([time, *values] for time, values in zip(TIMES, VALUES, strict=True))]


def workbook(name, **sheets):
    book = openpyxl.Workbook(write_only=True)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(HERE / name)


titled = [["Plant report"], [], *([None, *row] for row in TABLE)]
workbook("report.xlsx", About=[["Serial", 123], ["Exported", TIMES[1]]], Data=titled)
workbook("two-sheets.xlsx", North=TABLE, South=TABLE)
apart = [["Date", "Time", *COLUMNS], *([time.date(), time.time(), *values] for time, *values in TABLE[1:])]
workbook("date-and-time.xlsx", Data=apart)

pd.DataFrame(COLUMNS, index=pd.DatetimeIndex(TIMES).as_unit("ns")).to_parquet(HERE / "pandas.parquet")
zoned = pl.Series([time.replace(tzinfo=UTC) for time in TIMES]).dt.convert_time_zone("Asia/Tokyo")
pl.DataFrame({"at": zoned, **COLUMNS, "list": [[1], [2]]}).write_parquet(HERE / "polars.parquet")
typed = {
    "time": TIMES,
    "flow": pa.array([Decimal("1.234"), Decimal(12)], pa.decimal128(20, 3)),
    "level": pa.array(COLUMNS["level"], pa.float16()),
    "pump": ["Running", "Stopped"],
}
pq.write_table(pa.table(typed), HERE / "decimals.parquet", compression="gzip", use_deprecated_int96_timestamps=True)
