"""Access to ClickHouse, as a server or embedded."""
