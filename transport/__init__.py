"""Kafka: connection settings, topic creation, and a producer that confirms delivery."""
