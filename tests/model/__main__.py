"""`make soak`: one trial after another, until the time is up or one fails."""

import secrets
import time
from collections import Counter
from itertools import count, islice

import click

from tests.model.trial import MODES, run_trial

_FIGURES = {
    "answered": "commands answered",
    "crashed": "crashes",
    "OutcomeUnknown": "unknown outcomes",
    "compared": "comparisons",
}


@click.command()
@click.option("--minutes", type=click.FloatRange(min=0), default=10, show_default=True)
@click.option("--trials", type=click.IntRange(min=1), help="Stop after so many.")
@click.option("--seed", type=int, help="That of the first trial. The default is a random one.")
@click.option("--mode", type=click.Choice(MODES), help="The default is a mix of all.")
def soak(minutes, trials, seed, mode):
    """Test the runtime against the model."""
    first = secrets.randbelow(10**9) if seed is None else seed
    ends, modes, totals = time.monotonic() + minutes * 60, Counter(), Counter()
    mix = [mode] if mode else ["simulated", "simulated", *MODES]
    for seed in islice(count(first), trials):
        chosen = mix[seed % len(mix)]
        totals += run_trial(seed, chosen)
        modes[chosen] += 1
        over = time.monotonic() >= ends or modes.total() == trials
        if over or modes.total() % 50 == 0:
            figures = ", ".join(f"{totals[name]:,} {words}" for name, words in _FIGURES.items())
            click.echo(f"seeds {first} to {seed} passed: {figures}")
        if over:
            break
    click.echo("trials: " + ", ".join(f"{number:,} {name}" for name, number in modes.items()))


soak()
