"""What the parts of the benchmark share."""

import statistics
import time

missed = []


def medians(*sides, rounds):
    """Run the sides in turn, so that a busy host slows them alike. The first round is a warm-up."""
    times = [[] for _ in sides]
    for _ in range(rounds + 1):
        for side, samples in zip(sides, times, strict=True):
            began = time.perf_counter()
            side()
            samples.append(time.perf_counter() - began)
    return [statistics.median(samples[1:]) for samples in times]


def report(work, ours, peer, theirs, *, at_least=None, costs_at_most=None):
    if costs_at_most:
        verdict, met = (
            f"costs {ours / theirs:.2f}, at most {costs_at_most}",
            ours / theirs <= costs_at_most,
        )
    else:
        verdict = f"{theirs / ours:.2f} times as fast" + f", at least {at_least}" * bool(at_least)
        met = theirs / ours >= (at_least or 0)
    if not met:
        missed.append(work)
    times = f"uiqa {ours * 1000:.1f} ms, {peer} {theirs * 1000:.1f} ms"
    print(f"{work}: {times}: {verdict}{'' if met else ' MISSED'}", flush=True)
