"""One file a command; wiring only. Heavy libraries are imported inside the command that needs them."""
