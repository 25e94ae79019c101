"""Kafka's client side. `address` and `security` are light; the other modules import aiokafka."""
