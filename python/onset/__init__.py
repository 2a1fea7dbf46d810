"""Change-point detection: what changed, where and since when.

`detect` runs the detector over a recording, and a `Detector` takes readings as they come.
"""

from ._detector import Detector, Result, detect
from ._frames import ReadingOptions
from ._types import Alarm, Band, Cause, Incident, Movement, Suspect, Track

__all__ = [
    "Alarm",
    "Band",
    "Cause",
    "Detector",
    "Incident",
    "Movement",
    "ReadingOptions",
    "Result",
    "Suspect",
    "Track",
    "detect",
]
