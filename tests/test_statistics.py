import numpy as np
import pytest

from dnnbench.runner.measure import Timing, paired_speedup


def timing(values):
    return Timing([np.array([value]) for value in values])


def test_pairing_cancels_noise_that_both_sides_meet():
    noise = np.random.default_rng(0).uniform(1, 3, 40)
    assert paired_speedup(timing(noise), timing(noise * 1.25)) == pytest.approx((1.25, 1.25, 1.25))


@pytest.mark.parametrize(
    ("rounds", "low", "high"), [(5, None, None), (6, 1, 6), (10, 2, 9), (100, 40, 61)]
)
def test_the_interval_is_the_sign_tests(rounds, low, high):
    speedup = paired_speedup(timing([1] * rounds), timing(range(1, rounds + 1)))
    assert speedup == ((rounds + 1) / 2, low, high)
