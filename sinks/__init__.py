"""Where records end up."""
