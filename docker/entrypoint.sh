#!/bin/sh
# Compiled code is read only from where it can also be written, and the root may be read-only.
unpack() {
    if [ -d "/opt/shail/$1" ] && ! { mkdir -p "$2" && cp -R "/opt/shail/$1/." "$2"; }; then
        echo "The $1 will be compiled again. For a quick start, run with --tmpfs /tmp." >&2
    fi
}
unpack kernels "$NUMBA_CACHE_DIR"
unpack networks "$XDG_CACHE_HOME"
exec shail "$@"
