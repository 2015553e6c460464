"""All that shail needs to serve the model: `shail train service:dispatch --demos log.csv`."""

from repairs import PROMISED, TRAVEL, ZONES, shift

from shail_simulator import Simulation

dispatch = Simulation(
    shift,
    features={
        "zone": ZONES,
        "priority": list(PROMISED),
        "harbour_backlog": float,
        "hill_backlog": float,
    },
    actions=[*TRAVEL, "contractor"],
    legal=True,
    signals=["late", "outsourced", "profit"],
    shaping="-late - 0.5*outsourced",
    score="profit",
    horizon=200,
    max_batch=64,
)
