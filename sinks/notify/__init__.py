"""Delivering alerts to Alertmanager and to webhooks."""
