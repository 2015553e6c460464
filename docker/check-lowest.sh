#!/usr/bin/env bash
# Install the wheel with the lowest grpcio and protobuf that it allows, and no protobuf compiler.
# Play an episode, upgrade both to the newest, and play it again.
set -euo pipefail
cd "$(dirname "$0")/.."

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
"${PYTHON:-python3}" -m venv "$work/venv"
python=$work/venv/bin/python

play() {
    "$python" -I -W error -c '
import importlib.util, google.protobuf, grpc, shail
assert not importlib.util.find_spec("grpc_tools")
with shail.connect("cartpole") as sim:
    assert len(sim.demonstrate(500)) == 500
print(f"Played with grpcio {grpc.__version__} and protobuf {google.protobuf.__version__}.")'
}

mapfile -t lowest < <(sed -En 's/^ *"(grpcio[a-z-]*|protobuf)>=([0-9.]+)",$/\1==\2/p' pyproject.toml)
[ ${#lowest[@]} = 4 ] || { echo "Expected four lower bounds, found: ${lowest[*]}" >&2; exit 1; }
"$python" -m pip install --quiet . "${lowest[@]}"
play
"$python" -m pip install --quiet --upgrade "${lowest[@]%%==*}"
play
