"""Built-in losses: plain JAX functions with a link and a label domain, and no derivative code."""

from jaxboost.losses.classification import binomial_deviance, exponential, focal, hinge, logistic, multiclass_exponential, ordinal, softmax, squared_hinge
from jaxboost.losses.distributions import gaussian, laplace, multi_quantile, multi_squared, negative_binomial, student_t, zero_inflated_poisson
from jaxboost.losses.ranking import listwise_softmax, pairwise_logistic
from jaxboost.losses.regression import absolute, cauchy, expectile, gamma, huber, log_cosh, poisson, pseudo_huber, quantile, squared, tukey, tweedie
from jaxboost.losses.survival import cox, lognormal_aft, weibull_aft

__all__ = ['absolute', 'binomial_deviance', 'cauchy', 'cox', 'expectile', 'exponential', 'focal', 'gamma', 'gaussian', 'hinge', 'huber', 'laplace', 'listwise_softmax', 'log_cosh', 'logistic', 'lognormal_aft', 'multi_quantile', 'multi_squared', 'multiclass_exponential', 'negative_binomial', 'ordinal', 'pairwise_logistic', 'poisson', 'pseudo_huber', 'quantile', 'softmax', 'squared', 'squared_hinge', 'student_t', 'tukey', 'tweedie', 'weibull_aft', 'zero_inflated_poisson']
