"""Jobs with a Kafka side. From topic to topic they have a loop of their own, built on transactions."""
