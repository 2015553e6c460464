#!/usr/bin/env bash
# Install shail with the lowest versions that pyproject.toml allows, and no protobuf compiler.
# Train, upgrade every library to its newest, and train again. Run it as `make check-lowest`.
set -euo pipefail
cd "$(dirname "$0")/.."

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
.venv/bin/uv venv --quiet --python .venv/bin/python "$work/venv"

for resolution in lowest-direct highest; do
    .venv/bin/uv pip install --quiet --python "$work/venv" --upgrade --resolution $resolution \
        --requirements pyproject.toml .
    (cd "$work" && PYTHONWARNINGS=error venv/bin/shail train driving)
    echo "Trained with the $resolution versions."
done
