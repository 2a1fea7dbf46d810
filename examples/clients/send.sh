#!/bin/sh
# Sends a steady flow that suddenly falls, with curl, and then prints the open alarms.
set -eu
url=${ONSET_URL:-http://127.0.0.1:7420}
call() { curl --fail-with-body -sS -H "Authorization: Bearer ${ONSET_TOKEN:-}" "$@" && echo; }

# One observation a line. With no time, each is taken on arrival.
awk 'BEGIN { srand(1); for (i = 0; i < 300; i++) printf "{\"readings\": {\"pump/flow\": %.2f}}\n", (i < 250 ? 12 : 9) + rand() }' |
    call "$url/v1/networks/shell/observations" --data-binary @- -o /dev/null

call "$url/v1/alarms?network=shell&state=open"
