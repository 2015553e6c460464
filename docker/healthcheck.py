#!/usr/bin/env python3
"""healthcheck.py [HOST:PORT] exits 0 if that simulator, or $SHAIL_SIMULATOR, is serving.

With neither there is nothing to check. For TLS, set SHAIL_CA_FILE.
"""

import os
import sys
from typing import Any

import grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from shail_protocol.channels import Access

if address := sys.argv[1] if sys.argv[1:] else os.environ.get("SHAIL_SIMULATOR"):
    with Access.from_environment().open_channel(address) as channel:
        health: Any = HealthStub(channel)
        try:
            reply = health.Check(HealthCheckRequest(), timeout=3)
        except grpc.RpcError as error:
            # A server that has no health service has still answered.
            sys.exit(0 if error.code() == grpc.StatusCode.UNIMPLEMENTED else error.details())
    sys.exit(reply.status != HealthCheckResponse.SERVING)
