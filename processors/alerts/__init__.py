"""Alert rules, run on event time over the records of one key."""
