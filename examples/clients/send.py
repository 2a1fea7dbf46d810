#!/usr/bin/env python3
"""Sends a steady flow that suddenly falls, and prints the alarm. Needs only the standard library."""

import json
import os
import random
import sys
import time
from http import HTTPStatus
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

URL = os.environ.get("ONSET_URL", "http://127.0.0.1:7420")
HEADERS = {"Authorization": f"Bearer {os.environ.get('ONSET_TOKEN', '')}", "Content-Type": "application/json"}


def send(network: str, observations: list[dict[str, Any]]) -> Any:
    """Returns the ack, once the readings are on disk. A reading with a time is safe to send twice."""
    request = Request(f"{URL}/v1/networks/{network}/observations", json.dumps(observations).encode(), HEADERS)
    while True:
        try:
            with urlopen(request, timeout=30) as response:
                return json.load(response)
        except HTTPError as error:
            if error.code < HTTPStatus.INTERNAL_SERVER_ERROR:
                sys.exit(json.load(error)["error"])
            print(f"{error}; trying again", file=sys.stderr)
        except OSError as error:
            print(f"{error}; trying again", file=sys.stderr)
        time.sleep(1)


def main() -> None:
    noise, start = random.Random(1), time.time() - 300
    flows = [noise.gauss(12 if second < 250 else 9, 0.3) for second in range(300)]
    ack = send("python", [{"time": start + i, "readings": {"pump/flow": flow}} for i, flow in enumerate(flows)])
    for alarm in ack["alarms"]:
        print(alarm["id"], alarm["summary"])


if __name__ == "__main__":
    main()
