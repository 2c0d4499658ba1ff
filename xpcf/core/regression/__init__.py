"""The effect: one solver, the model of its noise, and the checks on it."""
