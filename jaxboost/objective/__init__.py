"""The loss on the training rows: derivatives, searches and the intercept. It knows no trees."""
