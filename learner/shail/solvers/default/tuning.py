"""Every setting of the default solver. `docs/method.md` gives the reasons."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    # Which parts take part.
    searches: tuple[str, ...] = ("model", "cross-entropy", "natural gradient", "actor-critic")
    uses_model: bool = True

    # The survey: random play, as a share of the limit on steps, between two bounds.
    survey_share: float = 0.1
    survey_steps: tuple[int, int] = (150, 400)

    # Contests.
    most_episodes: int = 64
    short_episode: int = 50
    """Episodes with fewer steps are cheap and noisy, so a round has more of them."""
    contest_share: tuple[float, float] = (0.2, 1.0)
    """Of the steps so far: what one contest may cost, beyond its first round. The second is
    for steps that are cheap and have no limit."""
    early_z: float = 3.0
    final_z: float = 1.3
    """The standard errors that a gain must clear in the first round, and in the last."""
    short_z: float = 1.0
    """And in a last round that the limit on steps has brought forward."""
    headway: float = 0.03
    """As a share of the span of returns: a gain that is worth going on for."""
    negligible: float = 0.01
    """And one that is not worth confirming."""
    model_episodes: float = 2.0
    """What the opinion of a trusted model is worth."""
    veto: float = 0.05
    """A challenger that it expects to lose this share of the span is not played."""
    effort_price: float = 0.04
    """As a share of the span, for each e-fold by which actions stray further than the teacher's."""

    # Turns.
    wait: float = 2
    wait_with_model: float = 6
    """The steps of a search that is not favoured count so many times. The second holds where the
    model is trusted."""

    # Stopping.
    idle_episodes: int = 25
    """Training ends after so many episodes with no gain, or as many steps as came before them."""
    least_patience: int = 4000
    flat_patience: int = 8
    """While no episode has done better than another, patience is so many times as long."""
    most_turns: int = 100
    close: float = 0.015
    """A gap to the ceiling that is not worth the loss of agreement, as a share of all returns."""
    near: float = 0.06
    """And one that is not worth more time, once a turn has gained nothing."""

    # Linear searches.
    few_weights: int = 30
    """Up to so many free weights, a search needs no gradient."""
    population: int = 64
    wide: float = 1.4
    narrow: float = 0.3
    """How far the first candidates lie from their centre, as a multiple of its length."""
    generation_steps: int = 3000
    batch_steps: int = 2000
    batch_share: float = 0.1
    """Of the limit on steps: the most in one batch."""
    batches_a_proposal: int = 2
    exploration: float = 0.2
    """The share of choices that explore."""
    noise: float = 0.5
    range_noise: float = 0.12
    """The least spread of numbers that explore: in standard units, and as a share of the range."""

    # The learnt model.
    least_trust: float = 0.5
    least_episode_trust: float = 0.75
    full_trust: float = 0.9
    """The share of the variance of held-out steps that it must explain, to be searched in."""
    reach: float = 2.0
    """It is believed up to this many times as far as play has gone, in each input."""
    stray_risk: float = 0.1
    """The chance that an imagined episode is lost, at each step beyond that."""
    imagined_horizon: int = 300
    imagined_starts: int = 6
    imagined_generations: int = 10
    tie: float = 0.002
    """The search ends once half its candidates are within this share of the span of the best."""

    # The actor-critic.
    updates_per_step: float = 4.0
    eager_steps: int = 2500
    """Beyond these, each step brings less news, and gets fewer updates."""
    real_rate: float = 0.7
    """With no imagined steps, only this share of the updates is made, lest they overfit."""
    imagined_share: float = 0.9
    discount: float = 0.99
    lookahead: int = 4
    """The steps of reward in a critic's target."""
    learning_rate: float = 1e-3
    pull: tuple[float, float] = (0.06, 1.5)
    least_exploration: float = 0.1
    most_beyond: float = 0.005
    growth: float = 0.4
    """Between two of its proposals, the replay grows by this share."""


DEFAULT = Tuning()
