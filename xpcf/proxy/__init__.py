"""The field as a proxy: before it is read, once reduced, and on the samples of a study."""
