"""The search for where a model fails: on one half of the rows, and confirmed on the other."""
