#!/bin/sh
# Compose cannot tell who started it, and makes a missing runs/ as root. So it starts this as
# root, with one of the user's files at /owner, and the learner runs as that file's owner.
set -eu
user=$(stat -c %u /owner) group=$(stat -c %g /owner)
if [ "$(stat -c %u runs)" = 0 ]; then
    chown "$user:$group" runs
fi
exec setpriv --reuid "$user" --regid "$group" --clear-groups entrypoint.sh "$@"
