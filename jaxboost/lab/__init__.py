"""Research tools: check a loss, test the Taylor step, compare objectives, and plot."""

from jaxboost.lab import plot as plot
