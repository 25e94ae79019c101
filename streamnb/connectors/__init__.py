"""Sources and sinks: standard streams, files and Kafka."""
