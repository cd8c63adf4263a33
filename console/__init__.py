"""Web pages and a JSON API, over the reports."""
