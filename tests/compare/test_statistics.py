import numpy as np
import pytest

from dnnbench.runner.timing import Timing, paired_speedup


def timing(values, waits=None):
    """Each value is a round's calls, in about microseconds. So are the waits for a core."""
    rounds = [np.array(value, ndmin=1) * 2.0**-20 for value in values]
    return Timing(rounds, [each * 2.0**-20 for each in waits or [0] * len(rounds)])


def test_pairing_cancels_noise_that_both_sides_meet():
    noise = np.random.default_rng(0).uniform(1, 3, 40)
    assert paired_speedup(timing(noise), timing(noise * 1.25)) == pytest.approx((1.25, 1.25, 1.25))


@pytest.mark.parametrize(
    ("rounds", "low", "high"), [(5, None, None), (6, 1, 6), (10, 2, 9), (20, 6, 15), (100, 40, 61)]
)
def test_the_interval_is_the_sign_tests(rounds, low, high):
    speedup = paired_speedup(timing([1] * rounds), timing(range(1, rounds + 1)))
    assert speedup == ((rounds + 1) / 2, low, high)


def test_calls_that_another_process_stalled_do_not_count():
    own = timing([(1000, 9000), 9000, (1000, 1000, 5000), 1000], [8000, 7000, 4000, 0])
    baseline = timing([1250, 1250, (8000, 1250), 4000], [0, 0, 6500, 2700])
    assert paired_speedup(own, baseline) == (1.25, None, None)
    assert baseline.median / own.median == 1.25


@pytest.mark.parametrize("wait", [0, 100])
def test_slow_calls_count_unless_a_wait_accounts_for_them(wait):
    own = timing([(3000, 3000), (3000, 1000, 3000), (3000, 3000)] * 3, [wait] * 9)
    baseline = timing([(1000,) * 5] * 9)
    assert paired_speedup(own, baseline)[0] == baseline.median / own.median == pytest.approx(1 / 3)


def test_a_wait_accounts_for_no_more_than_its_own_length():
    assert timing([(3000, 9000), 1000, (3000, 9000)], [6000, 0, 6000]).median * 2**20 == 3000


def test_all_calls_count_if_no_round_is_clean_on_both_sides():
    own, baseline = timing([1000, 4000], [0, 3000]), timing([8000, 2000], [6000, 0])
    assert paired_speedup(own, baseline)[0] == (8 + 0.5) / 2
