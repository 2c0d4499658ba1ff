"""The series of a question on one index of samples, and the checks on their overlap."""
