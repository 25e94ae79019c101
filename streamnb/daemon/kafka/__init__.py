"""Jobs with a Kafka side. From topic to topic they join a group, and commit in transactions."""
