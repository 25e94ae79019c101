# docker compose --file docker/compose.yaml up --build, then open http://127.0.0.1:3000
name: streamnb

x-streamnb: &streamnb
  build:
    context: ..
    dockerfile: docker/Dockerfile
  read_only: true
  cap_drop: [ALL]
  restart: unless-stopped
  depends_on:
    topics:
      condition: service_completed_successfully

services:
  kafka:
    image: &kafka apache/kafka:4.2.1
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 10s
      timeout: 20s
      retries: 12

  # The daemon creates its own topics, but takes a missing input topic for a typing mistake.
  topics:
    image: *kafka
    entrypoint: [/opt/kafka/bin/kafka-topics.sh]
    command: [--bootstrap-server, "kafka:19092", --create, --if-not-exists, --topic, events]
    depends_on:
      kafka:
        condition: service_healthy

  streamnb:
    <<: *streamnb
    command:
      - run
      - kafka://kafka:19092/events
      - --output=kafka://kafka:19092/predictions
      - --listen=0.0.0.0:9464
    ports: ["127.0.0.1:9464:9464"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9464/healthz')"]
      interval: 10s
      timeout: 5s

  feed:
    <<: *streamnb
    command: [demo, "--emit=kafka://kafka:19092/events", --rows=0, --rate=100]

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ../deploy/prometheus:/etc/prometheus:ro

  grafana:
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      # Anyone on this machine may look, and nobody can log in.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/streamnb.json
    volumes:
      - ../deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ../deploy/grafana/dashboards:/etc/grafana/dashboards:ro
    depends_on: [prometheus]
