"""The distribution that a negative log-likelihood defines: exp(−L), normalised by quadrature."""
