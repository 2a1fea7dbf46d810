"""Makes server.tar.gz and cluster.tar.gz with onset 0.1.0: `python3 make.py PATH_TO_ONSET`. It needs nats-server.

Each holds a store whose process was killed, `views.json` with what the API showed just before, and `sequels.json`
with readings that carry on from there. The server's also holds a backup of the same moment.
"""

import json
import math
import random
import socket
import struct
import subprocess
import sys
import tarfile
import tempfile
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

ONSET = sys.argv[1]
FIRST_TIME, STEP_SECONDS, STEPS_A_DAY = 1_700_000_000, 1800, 48
# The steps at which the newest snapshot is written, and at which the process is killed.
SNAPSHOT, KILL = 300, 360
UNITS = 1100
STALE_MARKER = struct.pack("<Q", 0x7FF0000000000002)

PLANT = """
silent_after = "never"
timezone = "Europe/Paris"
groups = { line = { any = ["flow", "blip"] } }
[nodes]
%s
[sensors]
flow = { nodes = ["flow"] }
steps = { nodes = ["steps"] }
pressure = { nodes = ["pressure"] }
blip = { nodes = ["blip"] }
closed = { nodes = ["closed"] }
heat = { nodes = ["heat"], limits = { max = 120 } }
level = { nodes = ["level"], limits = { max = 120 } }
demand = { nodes = ["demand"], season = "1d" }
supply = { nodes = ["supply"], season = "1d" }
total = { nodes = ["total"], counter = true }
spare = { nodes = ["spare"] }
idle = { nodes = ["idle"] }
door = { nodes = ["door"], silent_after = "3s" }
gate = { nodes = ["gate"], silent_after = "3s" }
"""
READ = ["flow", "steps", "pressure", "blip", "closed", "heat", "level", "demand", "supply", "total", "spare", "idle"]
# The steps in which a sensor reads 40 too high. `steps` does so twice over.
FAULTS = [
    ("blip", 100, 130), ("blip", 310, 325), ("steps", 200, math.inf), ("steps", 260, math.inf),
    ("flow", 250, math.inf), ("supply", 260, math.inf), ("heat", 280, math.inf), ("closed", 270, math.inf),
    ("pressure", 330, math.inf), ("level", 340, math.inf), ("unit1050/x", 292, math.inf),
    ("unit7/x", 350, math.inf), ("pump/flow", 340, math.inf),
]  # fmt: skip
FLEET = [f"unit{n}/x" for n in range(UNITS)]
# These take the slots of sensors that have gone. Each has a level of its own.
NEWCOMERS = [f"new{n}/x" for n in range(6)]
WATCHED = ["unit0/x", "unit7/x", "unit999/x", "unit1050/x", "unit1099/x", *NEWCOMERS]
SENSORS = {"plant": READ, "fleet": WATCHED, "young": ["pump/flow", "pump/heat", "valve/flow"]}


def value(sensor: str, step: int, mended: float = math.inf, broken: Iterable[str] = ()) -> float:
    # Most of the fleet reads alike, which keeps the files small.
    is_plain = sensor.startswith("unit") and sensor not in WATCHED
    noise = round(random.Random(f"{is_plain or sensor} {step}").gauss(0, 1), 2)
    if sensor == "total":
        return STEP_SECONDS * (100 * step + noise / 2 + (40 * (step - KILL + 1) if sensor in broken else 0))
    level = 1000 * (1 + NEWCOMERS.index(sensor)) if sensor in NEWCOMERS else 100
    cycle = 60 * math.sin(2 * math.pi * step / STEPS_A_DAY) if sensor in ("demand", "supply") else 0
    until = math.inf if sensor == "closed" else mended
    faults = sum(name == sensor and start <= step < min(end, until) for name, start, end in FAULTS)
    return round(level + cycle + noise + 40 * (faults + (sensor in broken)), 2)


def lines(sensors: Iterable[str], steps: Iterable[int], **story: Any) -> str:
    def observation(step: int) -> dict[str, Any]:
        return {"time": FIRST_TIME + STEP_SECONDS * step, "readings": {s: value(s, step, **story) for s in sensors}}

    return "".join(json.dumps(observation(step)) + "\n" for step in steps)


def remote_write(instance: str, step: int, sample: bytes) -> bytes:
    def field(number: int, body: bytes) -> bytes:
        return bytes([number << 3 | 2, len(body)]) + body

    milliseconds = 1000 * (FIRST_TIME + STEP_SECONDS * step)
    varint = bytes(milliseconds >> shift & 127 | (shift < 35) << 7 for shift in range(0, 42, 7))
    labels = [(b"__name__", b"load"), (b"instance", instance.encode())]
    series = b"".join(field(1, field(1, k) + field(2, v)) for k, v in labels)
    message = field(1, series + field(2, b"\x09" + sample + b"\x10" + varint))
    # Snappy, as one literal.
    return bytes([len(message), 60 << 2, len(message) - 1]) + message


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def wait_for(condition: Callable[[], object]) -> None:
    for _ in range(600):
        try:
            if condition():
                return
        except (urllib.error.URLError, ConnectionError):
            pass
        time.sleep(0.1)
    sys.exit("gave up waiting")


class Server:
    def __init__(self, folder: Path, store: list[str], limits: str) -> None:
        config, address = folder / "onset.toml", f"127.0.0.1:{free_port()}"
        config.write_text(f"[limits]\nkeep_alarms = '200y'\n{limits}")
        self.url = f"http://{address}"
        self.process = subprocess.Popen([ONSET, "serve", "--listen", address, "--config", config, *store])

    def ask(self, path: str, body: str | bytes | None = None, method: str | None = None, **headers: str) -> Any:
        data = body.encode() if isinstance(body, str) else body
        named = {"Content-Type": "application/json"} | {key.replace("_", "-"): text for key, text in headers.items()}
        with urllib.request.urlopen(urllib.request.Request(self.url + path, data, named, method=method)) as answer:
            return json.loads(answer.read() or "null")

    def define(self, network: str, toml: str) -> None:
        self.ask(f"/v1/networks/{network}", toml, "PUT", Content_Type="application/toml")

    def observe(self, network: str, body: str) -> None:
        self.ask(f"/v1/networks/{network}/observations", body)

    def scrape(self, instance: str, step: int, sample: bytes) -> None:
        body = remote_write(instance, step, sample)
        headers = {"Content_Type": "application/x-protobuf", "Content_Encoding": "snappy"}
        self.ask("/api/v1/write?network=fleet", body, None, **headers)

    def mute(self, node: str) -> None:
        self.ask("/v1/networks/plant/mute", json.dumps({"nodes": [node], "for": "200y"}))

    def alarms(self) -> Any:
        return self.ask("/v1/alarms")["alarms"]

    def fall_silent(self, sensor: str) -> None:
        self.observe("plant", json.dumps({"source": sensor, "sequence": 7, "readings": {sensor: 1}}))
        wait_for(lambda: any(alarm["node"] == sensor for alarm in self.alarms()))

    def events(self) -> list[Any]:
        with urllib.request.urlopen(f"{self.url}/v1/events?after=start") as stream:
            data = (json.loads(line[5:]) for line in stream if line.startswith(b"data:"))
            return [next(data) for _ in range(sum(alarm["revision"] for alarm in self.alarms()))]


@contextmanager
def serving(folder: Path, store: list[str], limits: str = "") -> Iterator[Server]:
    server = Server(folder, store, limits)
    try:
        wait_for(lambda: urllib.request.urlopen(f"{server.url}/readyz"))
        yield server
    finally:
        server.process.terminate()
        server.process.wait()


def play(folder: Path, store: list[str], last_thing: Callable[[], object]) -> None:
    with serving(folder, store) as server:
        server.define("plant", PLANT % "\n".join(f"{node} = {{}}" for node in [*READ, "door", "gate"]))
        server.observe("plant", lines(READ, range(220)))
        server.define("fleet", 'silent_after = "never"')
        server.observe("fleet", lines(FLEET, range(240, 250)))

    with serving(folder, store) as server:
        server.observe("plant", lines(READ, range(220, SNAPSHOT)))
        server.mute("spare")
        server.fall_silent("door")
        server.observe("fleet", lines(FLEET, range(250, SNAPSHOT)))
        for instance in "abc":
            server.scrape(instance, SNAPSHOT, struct.pack("<d", 1))
        server.scrape("a", SNAPSHOT + 1, STALE_MARKER)

    # The log behind the snapshots. Sensors come into slots that a stale marker, an edit and silence have freed.
    with serving(folder, store, "retire_after = '12s'") as server:
        server.observe("fleet", lines([*FLEET, NEWCOMERS[0]], range(SNAPSHOT, SNAPSHOT + 2)))
        server.scrape("b", SNAPSHOT + 1, STALE_MARKER)
        server.observe("fleet", lines(NEWCOMERS[1:2], [SNAPSHOT + 1]))
        edit = 'silent_after = "never"\ndiscover = true\nrules = [{ sensors = "unit3/*", ignore = true }]\n'
        server.define("fleet", edit + 'nodes = { extra = {} }\nsensors = { extra = { nodes = ["extra"] } }')
        server.observe("plant", lines(READ, range(SNAPSHOT, 320)))
        server.mute("idle")
        closed = next(alarm["id"] for alarm in server.alarms() if alarm["node"] == "closed")
        server.ask(f"/v1/alarms/{closed}/close", "")
        server.observe("plant", lines(READ, range(320, KILL)))
        server.fall_silent("gate")
        staying = [*FLEET[:20], *FLEET[22:], *NEWCOMERS[:2]]
        for step in range(SNAPSHOT + 2, SNAPSHOT + 8):
            server.observe("fleet", lines(staying, [step]))
            time.sleep(2.5)
        # Two units have retired and one is ignored.
        assert server.ask("/v1/networks/fleet")["sensor_count"] == UNITS - 3 + len(NEWCOMERS[:2]) + len(["extra"])
        server.observe("fleet", lines(WATCHED, range(SNAPSHOT + 8, KILL)))
        server.define("young", 'silent_after = "never"')
        server.observe("young", lines(SENSORS["young"], range(260, KILL)))

        paths = ["/v1/alarms", "/v1/networks/plant/nodes"]
        paths += [f"/v1/alarms/{alarm['id']}/excerpt" for alarm in server.alarms()]
        for network, sensors in SENSORS.items():
            history = "&".join(f"sensor={sensor}" for sensor in sensors)
            paths += [f"/v1/networks/{network}/{view}" for view in ("definition", f"history?{history}")]
        views = {"events": server.events(), "paths": {path: server.ask(path) for path in paths}}
        (folder / "views.json").write_text(json.dumps(views))
        last_thing()
        server.process.kill()

    broken = ["demand", "total", "unit0/x", "unit1099/x", "new5/x", "valve/flow"]

    def sequel(steps: range, **story: Any) -> dict[str, str]:
        return {network: lines(sensors, steps, **story) for network, sensors in SENSORS.items()}

    sequels = {
        "broken": sequel(range(KILL, KILL + 10), broken=broken),
        "unchanged": sequel(range(KILL, KILL + 60)),
        "mended": sequel(range(KILL + 60, KILL + 140), mended=KILL + 60),
    }
    (folder / "sequels.json").write_text(json.dumps(sequels))


def pack(folder: Path, name: str, members: list[str]) -> None:
    with tarfile.open(Path(__file__).with_name(name), "w:gz") as archive:
        for member in [*members, "views.json", "sequels.json"]:
            archive.add(folder / member, member)


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        data = ["--data", str(folder / "data")]
        play(folder, data, lambda: subprocess.run([ONSET, "backup", folder / "backup", *data], check=True))
        pack(folder, "server.tar.gz", ["data/onset.db", "data/onset.db-wal", "backup"])

        port = str(free_port())
        nats = subprocess.Popen(["nats-server", "-js", "-a", "127.0.0.1", "-p", port, "-sd", folder])
        try:
            play(folder, ["--nats", f"nats://127.0.0.1:{port}", "--instance", "old"], lambda: None)
        finally:
            nats.terminate()
            nats.wait()
        pack(folder, "cluster.tar.gz", ["jetstream"])


if __name__ == "__main__":
    main()
