"""Joins and incidents as plain functions of (memory, record), and the Faust worker that runs them."""
