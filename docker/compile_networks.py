"""Fill JAX's cache with what training a network on each built-in domain compiles.

Its key holds the shapes of a task's features and actions, so no other task can be prepared for.
"""

import shail

for name in "driving", "cartpole", "handwriting":
    with shail.connect(name) as sim:
        shail.train(
            sim,
            sim.demonstrate(10),  # From more, cloning may leave the search nothing to do.
            policy="network",
            max_steps=4000,
            updates_per_step=0.1,
            eval_episodes=0,
        )
