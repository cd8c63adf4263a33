"""Questions put to ClickHouse."""
