"""Stand-ins for the hardware and the API server. They feed the real collectors' logic."""
