import numpy as np
import pytest

from dnnbench.runner.measure import Timing, paired_speedup


def timing(values):
    """Each value is a round's calls, in about microseconds."""
    return Timing([np.array(value, ndmin=1) * 2.0**-20 for value in values])


def test_pairing_cancels_noise_that_both_sides_meet():
    noise = np.random.default_rng(0).uniform(1, 3, 40)
    assert paired_speedup(timing(noise), timing(noise * 1.25)) == pytest.approx((1.25, 1.25, 1.25))


@pytest.mark.parametrize(
    ("rounds", "low", "high"), [(5, None, None), (6, 1, 6), (10, 2, 9), (100, 40, 61)]
)
def test_the_interval_is_the_sign_tests(rounds, low, high):
    speedup = paired_speedup(timing([1] * rounds), timing(range(1, rounds + 1)))
    assert speedup == ((rounds + 1) / 2, low, high)


def test_calls_that_another_process_stalled_do_not_count():
    own = timing([(1000, 9000), 9000, (1000, 1000, 5000), 1000])
    baseline = timing([1250, 1250, (8000, 1250), 4000])
    assert paired_speedup(own, baseline) == (1.25, None, None)


def test_all_calls_count_if_no_round_is_clean_on_both_sides():
    assert paired_speedup(timing([1000, 4000]), timing([8000, 2000]))[0] == (8 + 0.5) / 2
