"""What may happen to an action or a run. Pure: the caller brings the clock and commits."""
