"""The Prometheus collector and the HTTP endpoints."""
