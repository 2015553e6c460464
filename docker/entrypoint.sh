#!/bin/sh
# Numba reads a cache only where it can also write, and the root may be read-only.
if ! { mkdir -p "$NUMBA_CACHE_DIR" && cp -R /opt/shail/kernels/. "$NUMBA_CACHE_DIR"; }; then
    echo "Kernels will be compiled again. For a quick start, run with --tmpfs /tmp." >&2
fi
exec shail "$@"
