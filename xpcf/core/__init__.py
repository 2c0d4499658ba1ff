"""The numerical methods: NumPy in, NumPy out."""
