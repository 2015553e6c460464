"""Fill Numba's cache with every kernel that a client of the built-in domains can reach."""

import numpy as np

from shail_protocol.client import Client
from shail_protocol.episodes import Episodes
from shail_simulator.catalog import find_builders
from shail_simulator.server import start_server

server, address = start_server(find_builders([], {}))
client = Client(address, timeout=600, private=True)
for environment in client.describe():
    columns = (*environment.observed, *environment.signal_names, *environment.extras, "advice")
    seeds, expert = np.arange(2, dtype=np.uint64), environment.experts[0].name
    episodes = Episodes(environment.name, seeds, columns, expert=expert)
    list(client.rollout(environment, episodes, None))
    with client.play(environment) as stream:
        stream.step(stream.reset(episodes).columns["advice"])
client.close()
server.stop(0).wait()
