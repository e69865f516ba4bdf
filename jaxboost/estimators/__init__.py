"""scikit-learn estimators, thin over `train`."""
