"""A SimPy model of a repair service. It owns its loop, and knows nothing of shail."""

import random

import simpy

TRAVEL = {  # Minutes from each depot to each zone.
    "harbour": {"north": 35, "east": 20, "south": 10, "west": 25},
    "hill": {"north": 10, "east": 25, "south": 35, "west": 15},
}
ZONES = list(TRAVEL["hill"])
PROMISED = {"routine": 120, "urgent": 60}  # Minutes within which a crew should arrive.
USUAL_REPAIR = 30
MOST_JOBS = 5  # A depot takes no more than this at once.
CONTRACTOR_FEE = 60


def shift(decide, signal, seed, calls_per_hour=4.0, hours=6.0):
    """Send each call for a repair to one of two depots, or to a contractor."""
    rng, env = random.Random(seed), simpy.Environment()
    crews = {depot: simpy.Resource(env) for depot in TRAVEL}
    jobs = {depot: [] for depot in TRAVEL}  # The minutes that each open job should take.

    def job(depot, zone, priority, repair):
        called, travel = env.now, TRAVEL[depot][zone]
        jobs[depot].append(travel + USUAL_REPAIR)
        with crews[depot].request() as turn:
            yield turn
            yield env.timeout(travel)
            late = max(env.now - called - PROMISED[priority], 0)
            signal(late=late > 0, profit=100 - travel - late)
            yield env.timeout(repair)
        jobs[depot].pop(0)

    def calls():
        while env.now < 60 * hours:
            zone, priority = rng.choice(ZONES), "urgent" if rng.random() < 0.3 else "routine"
            repair = rng.uniform(10, 2 * USUAL_REPAIR - 10)
            backlogs = {f"{depot}_backlog": sum(jobs[depot]) for depot in jobs}
            has_room = [depot for depot in jobs if len(jobs[depot]) < MOST_JOBS]
            choice = decide(
                {"zone": zone, "priority": priority, **backlogs}, legal=[*has_room, "contractor"]
            )
            if choice == "contractor":
                signal(outsourced=1, profit=100 - CONTRACTOR_FEE)
            else:
                env.process(job(choice, zone, priority, repair))
            yield env.timeout(rng.expovariate(calls_per_hour / 60))

    env.process(calls())
    env.run()
