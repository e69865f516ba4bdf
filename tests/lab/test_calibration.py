"""Plots of calibration, and whether a loss is a likelihood."""

import numpy as np
import pytest
from matplotlib import pyplot

import jaxboost as jb

pyplot.switch_backend("agg")


def test_right_counts_look_calibrated_and_overdispersed_ones_do_not(rng):
    X, y = np.zeros((4000, 1)), rng.poisson(2.0, 4000)
    found = jb.distribution(jb.train(jb.losses.poisson(), X, y, n_estimators=0), jb.losses.poisson(), X)
    np.testing.assert_allclose([bar.get_height() for bar in jb.plot.pit(found, y).axes[0].containers[0]], 1, atol=0.15)
    np.testing.assert_allclose(*jb.plot.coverage(found, y).axes[0].lines[0].get_data(), atol=0.03)
    levels, covered = jb.plot.coverage(found, rng.negative_binomial(1, 1 / 3, 4000)).axes[0].lines[0].get_data()
    assert (levels - covered).max() > 0.15
    pyplot.close("all")


def test_reliability_sets_shares_against_probabilities():
    line = jb.plot.reliability([0, 0, 0, 1, 1, 1, 0, 1], [0.1] * 4 + [0.8] * 4).axes[0].lines[1]
    np.testing.assert_allclose(line.get_data(), [[0.1, 0.8], [0.25, 0.75]])
    with pytest.raises(ValueError, match="from 0 to 1"):
        jb.plot.reliability([0, 1], [-2.0, 3.0])
    pyplot.close("all")


@pytest.mark.parametrize(
    ("loss", "words"),
    [
        (jb.losses.poisson(), "a proper likelihood on counts, once log y! is added"),
        (jb.losses.zero_inflated_lognormal(), "a proper likelihood on positive numbers with an atom at zero"),
        (jb.losses.tukey(), "not a likelihood"),
    ],
    ids=["poisson", "atom", "tukey"],
)
def test_check_loss_says_whether_it_is_a_likelihood(rng, loss, words):
    assert words in jb.check_loss(loss, rng.poisson(2.0, 100)).summary()
