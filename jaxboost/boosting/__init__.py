"""The boosting loop, and the methods that plug into it."""
