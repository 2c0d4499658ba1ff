"""From time labels to the periods that samples cover, and the pairing of two records."""
