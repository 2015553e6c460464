"""The server that a learner starts for itself.

    python -m shail_simulator READER OPTIONS SIZE ENV...

READER names the learner's `PilotReader`, as module:name. It is imported when it is first needed.
OPTIONS is a JSON object. Unless SIZE is 0, so many bytes of standard input hold the one ENV itself.
The server prints one line of JSON, with its address or an error, and serves until its standard
input closes. That happens however the learner ends.
"""

import gc
import json
import os
import sys
from pkgutil import resolve_name
from threading import Thread


def main() -> None:
    handshake = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # An environment may print.
    reader, options, size, *names = sys.argv[1:]
    parcel = sys.stdin.buffer.read(int(size))
    watcher = Thread(target=_exit_with_parent)
    watcher.start()

    gc.disable()  # Starting makes many objects that last, and next to no garbage.
    from shail_protocol.errors import ShailError
    from shail_simulator.catalog import find_builders, sent_builder
    from shail_simulator.limits import PRIVATE_LIMITS
    from shail_simulator.server import start_server

    with handshake:
        try:
            if parcel:
                builders = {names[0]: sent_builder(names[0], parcel, json.loads(options))}
            else:
                builders = find_builders(names, json.loads(options))
            running = start_server(
                builders,
                limits=PRIVATE_LIMITS,
                read_pilots=lambda saved: resolve_name(reader)(saved),
            )
            gc.freeze()
            gc.enable()
            print(json.dumps({"address": running.address}), file=handshake)
        except ShailError as error:
            print(json.dumps({"error": str(error)}), file=handshake)
    watcher.join()


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


main()
