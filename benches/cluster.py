"""A cluster's throughput and failover times, beside the embedded store.

    cargo build --release && python3 benches/cluster.py [throughput] [failover] [nats]

It needs Linux and `nats-server`, and starts everything on loopback. ONSET names another binary.
"""

import http.client
import json
import os
import random
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

ONSET = os.environ.get("ONSET", str(Path(__file__).parent.parent / "target/release/onset"))
BATCH = 5000
FIRST_SECOND = 1_700_000_000
PATIENCE = 120
NOISE = [f"{random.Random(seed).gauss(20, 1):.2f}" for seed in range(10_007)]


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def eventually(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)


class Client(threading.local):
    """Keeps a connection to each port for each thread. A status of 0 is a broken connection."""

    def __init__(self) -> None:
        self.connections: dict[int, http.client.HTTPConnection] = {}

    def send(self, port: int, path: str, body: bytes | None = None) -> tuple[int, bytes]:
        connection = self.connections.setdefault(port, http.client.HTTPConnection("127.0.0.1", port))
        try:
            connection.request("GET" if body is None else "POST", path, body)
            response = connection.getresponse()
            return response.status, response.read()
        except (OSError, http.client.HTTPException):
            connection.close()
            return 0, b""

    def write(self, port: int, network: int, body: bytes) -> None:
        eventually(lambda: self.send(port, f"/write?db=n{network}&precision=s", body)[0] == 204)


CLIENT = Client()


@dataclass
class Program:
    process: subprocess.Popen[bytes]
    port: int

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rsplit(") ")[-1].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def networks(self) -> list[int]:
        lines = CLIENT.send(self.port, "/metrics")[1].decode().splitlines()
        return [int(line.split('"')[1][1:]) for line in lines if line.startswith("onset_network_up{")]


@dataclass
class Site:
    nats: list[Program] = field(default_factory=list)
    onset: list[Program] = field(default_factory=list)

    def stream(self, name: str) -> Any:
        report = json.loads(CLIENT.send(self.nats[0].port, "/jsz?streams=true")[1])
        return next(stream for stream in report["account_details"][0]["stream_detail"] if stream["name"] == name)

    def feed(self, shares: list[list[bytes]]) -> None:
        """One sender for each network. Each turns to the next instance with every request."""

        def sender(network: int) -> None:
            for turn, body in enumerate(shares[network], network):
                CLIENT.write(self.onset[turn % len(self.onset)].port, network, body)

        with ThreadPoolExecutor(32) as pool:
            list(pool.map(sender, range(len(shares))))


@contextmanager
def site(nodes: int) -> Iterator[Site]:
    """Three instances on this many NATS servers, or with none a single server."""
    made = Site()
    with tempfile.TemporaryDirectory() as folder:

        def start(programs: list[Program], port: int, command: list[str]) -> None:
            programs.append(Program(subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL), port))

        try:
            ports = [(free_port(), free_port(), free_port()) for _ in range(nodes)]
            routes = ",".join(f"nats://127.0.0.1:{route}" for _, _, route in ports)
            for number, (port, monitor, route) in enumerate(ports):
                command = f"nats-server -js -sd {number} -n {number} -a 127.0.0.1 -p {port} -m {monitor}"
                cluster = f" --cluster_name bench --cluster nats://127.0.0.1:{route} --routes {routes}"
                start(made.nats, monitor, (command + (cluster if nodes > 1 else "")).split())
            urls = ",".join(f"127.0.0.1:{port}" for port, _, _ in ports)
            for number in range(3 if nodes else 1):
                port, store = free_port(), ["--nats", urls, "--instance", str(number)] if nodes else []
                start(made.onset, port, [ONSET, "serve", "--listen", f"127.0.0.1:{port}", *store])
            eventually(lambda: all(CLIENT.send(server.port, "/readyz")[0] == 200 for server in made.onset))
            # Each sees the others by its next renewal.
            time.sleep(1)
            yield made
        finally:
            for program in made.onset + made.nats:
                program.process.kill()
                program.process.wait()


def bodies(sensors: int, steps: int, size: int) -> list[bytes]:
    lines = [
        f"s{index % sensors} v={NOISE[index * index % len(NOISE)]} {FIRST_SECOND + index // sensors}"
        for index in range(sensors * steps)
    ]
    return ["\n".join(lines[start : start + size]).encode() for start in range(0, len(lines), size)]


def throughput() -> None:
    cases = [("batches", 6, 1000, 600, BATCH), ("singles", 32, 10, 30, 1)]
    for case, networks, sensors, steps, size in cases:
        share, readings = bodies(sensors, steps, size), networks * sensors * steps
        for nodes in (0, 1, 3):
            with site(nodes) as running:
                kinds = (running.onset, running.nats)
                start, before = time.monotonic(), [sum(map(Program.cpu_seconds, kind)) for kind in kinds]
                running.feed([share] * networks)
                rate = readings / (time.monotonic() - start)
                ours, theirs = (
                    (sum(map(Program.cpu_seconds, kind)) - earlier) / readings * 1e6
                    for kind, earlier in zip(kinds, before, strict=True)
                )
                print(f"{case}, {nodes} NATS: {rate:.0f} a second, µs of CPU: onset {ours:.2f}, NATS {theirs:.2f}")
                if nodes == 1 and size == BATCH:
                    state = running.stream("ONSET_LOG")["state"]
                    print(f"  {state['bytes'] / state['messages'] / BATCH:.1f} bytes of log a reading")


def outage(port: int, networks: list[int], second: int, fault: Callable[[], None]) -> float:
    """From a fault until each of these networks has acknowledged a new reading."""
    body = f"s0 v=20 {second}".encode()
    start = time.monotonic()
    fault()
    with ThreadPoolExecutor(32) as pool:
        list(pool.map(lambda network: CLIENT.write(port, network, body), networks))
    return time.monotonic() - start


def settle(running: Site, networks: int) -> None:
    eventually(lambda: all(len(server.networks()) == networks // 3 for server in running.onset))


def failover() -> None:
    for networks, sensors, steps in [(6, 1000, 300), (3, 30_000, 80), (300, 100, 90), (3000, 10, 9)]:
        share = bodies(sensors, steps, min(BATCH, 3 * sensors))
        for how in (signal.SIGKILL, signal.SIGSTOP) if networks == 6 else (signal.SIGKILL,):
            with site(3) as running:
                running.feed([share] * networks)
                settle(running, networks)
                owner, heir = running.onset[:2]
                fault = partial(owner.process.send_signal, how)
                owned, survivors = owner.networks(), running.onset[1:] + running.nats
                before = sum(map(Program.cpu_seconds, survivors))
                seconds = outage(heir.port, owned, FIRST_SECOND + steps, fault)
                cpu = sum(map(Program.cpu_seconds, survivors)) - before
                print(f"{networks} networks of {sensors} sensors, {how.name}: {seconds:.1f} s, {cpu:.1f} s of CPU")
                if networks == 3:
                    for server in running.onset[1:]:
                        server.process.terminate()
                        server.process.wait()
                    stored = running.stream("ONSET_SNAPSHOTS")["state"]["bytes"] / (networks * sensors)
                    print(f"  {stored:.0f} bytes a sensor in its two snapshots")


def nats() -> None:
    times = []
    for _ in range(3):
        with site(3) as running:
            running.feed([bodies(100, 100, BATCH)] * 6)
            leader = running.nats[int(running.stream("ONSET_LOG")["cluster"]["leader"])]
            times.append(outage(running.onset[0].port, list(range(6)), FIRST_SECOND + 100, leader.process.kill))
    print(f"the log's leader killed: {min(times):.1f} to {max(times):.1f} s")


if __name__ == "__main__":
    for part in (throughput, failover, nats):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
