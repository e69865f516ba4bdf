"""Running what JAX has differentiated without XLA, where that is quicker.

A short function of one row is recorded as a *tape*: a list of operations on single numbers. One kernel plays any tape,
an operation at a time, on blocks of rows that fit the cache. So a new loss compiles nothing, a call costs a few
microseconds, and threads share it without Python. Whatever a tape cannot hold is left to XLA.
"""
