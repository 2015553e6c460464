"""The gRPC protocol between learners and simulators, as `simulator.proto` defines it.

Nothing is imported here, so that `errors` and `acting` load without gRPC.
"""

PROTOCOL_VERSION = 1

REVISION = 1
"""Counts the additions to that version. Programs of different revisions work together."""

MESSAGE_BYTES = 3 * 2**20
"""What either side puts in one message: gRPC's default 4 MiB, less room to spare."""

REPLY_SECONDS = 20.0
"""How long a simulator may take over one reply, unless the user says otherwise."""
