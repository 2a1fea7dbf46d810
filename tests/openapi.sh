#!/usr/bin/env bash
# Usage: tests/openapi.sh [ONSET_BINARY] [SCHEMATHESIS_FLAG]…
# Sends a server of its own requests made from /openapi.json, and holds the answers to it. Needs curl and schemathesis.
set -euo pipefail
onset=$(realpath "${1:-target/debug/onset}")
root=$(realpath "$(dirname "$0")/..")
work=$(mktemp -d)
cd "$work"
export ONSET_TOKEN=schemathesis
"$onset" serve --listen 127.0.0.1:0 --network "$root/examples/plant.toml" 2>log &
server=$!
trap 'kill $server; wait; rm -rf "$work"' EXIT
until url=$(grep -om1 'ready at .*' log); do kill -0 $server; sleep 0.1; done
url=${url##* }

# An alarm, so that the answers that show one are checked too.
curl -fsS -o /dev/null --oauth2-bearer $ONSET_TOKEN "$url/v1/networks/plant/observations" -d '{"readings": {"camera": 50}}'
# It has no writer for protobuf, so it sends raw bytes in its place.
cat >hooks.py <<'END'
import schemathesis
schemathesis.serializer.alias("application/x-protobuf", "application/octet-stream")
END
SCHEMATHESIS_HOOKS=hooks.py schemathesis --config-file "$root/tests/schemathesis.toml" run "$url/openapi.json" "${@:2}"
