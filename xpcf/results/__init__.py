"""Results: what they hold, how they read, and how they are saved."""
