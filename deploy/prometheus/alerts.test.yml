# promtool test rules deploy/prometheus/alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a worker that stays away is down; one that restarts is not
    interval: 1m
    input_series:
      - {series: 'up{instance="gone", job="streamnb"}', values: 1x4 0x10}
      - {series: 'up{instance="restarted", job="streamnb"}', values: 1x7 0 1x6}
    alert_rule_test:
      - {eval_time: 4m, alertname: StreamnbDown, exp_alerts: []}
      - eval_time: 8m
        alertname: StreamnbDown
        exp_alerts:
          - exp_labels: {severity: critical, job: streamnb, instance: gone}
            exp_annotations: &StreamnbDown
              summary: A streamnb worker does not answer.
              action: Read the last line of its log, which names the cause, then start it again.

  - name: having no target at all is down too
    interval: 1m
    alert_rule_test:
      - eval_time: 5m
        alertname: StreamnbDown
        exp_alerts:
          - exp_labels: {severity: critical, job: streamnb}
            exp_annotations: *StreamnbDown

  - name: a failed health check or unread input is a stall; an idle input is not
    interval: 1m
    input_series:
      - {series: 'streamnb_stalled{instance="blocked"}', values: 0x4 1x10}
      - {series: 'streamnb_kafka_consumer_lag_messages{instance="stuck"}', values: 50x15}
      - {series: 'streamnb_last_progress_timestamp_seconds{instance="stuck"}', values: 0x15}
      - {series: 'streamnb_stalled{instance="idle"}', values: 0x15}
      - {series: 'streamnb_kafka_consumer_lag_messages{instance="idle"}', values: 0x15}
      - {series: 'streamnb_last_progress_timestamp_seconds{instance="idle"}', values: 0x15}
      - {series: 'streamnb_kafka_consumer_lag_messages{instance="busy"}', values: 50x15}
      - {series: 'streamnb_last_progress_timestamp_seconds{instance="busy"}', values: 0+60x15}
    alert_rule_test:
      - {eval_time: 4m, alertname: StreamnbStalled, exp_alerts: []}
      - eval_time: 10m
        alertname: StreamnbStalled
        exp_alerts:
          - exp_labels: {severity: critical, instance: blocked}
            exp_annotations: &StreamnbStalled
              summary: streamnb has work to do and makes no progress.
              action: Open /healthz to see what it waits for, then check the broker, the disk or the reader of its output.
          - exp_labels: {severity: critical, instance: stuck}
            exp_annotations: *StreamnbStalled

  - name: lag that grows fires; a backlog that shrinks and a small lag do not
    interval: 1m
    input_series:
      - {series: 'streamnb_kafka_consumer_lag_messages{instance="growing"}', values: 0+1000x30}
      - {series: 'streamnb_kafka_consumer_lag_messages{instance="shrinking"}', values: 900000-1000x30}
      - {series: 'streamnb_kafka_consumer_lag_messages{instance="small"}', values: 0+5x30}
    alert_rule_test:
      - {eval_time: 10m, alertname: StreamnbLagGrowing, exp_alerts: []}
      - eval_time: 25m
        alertname: StreamnbLagGrowing
        exp_alerts:
          - exp_labels: {severity: warning, instance: growing}
            exp_annotations: &StreamnbLagGrowing
              summary: Input arrives faster than streamnb classifies it.
              action: Give the worker more CPU, leave out columns with --ignore, or move to a faster --model or more --shards.

  - name: accuracy under either baseline fires, once there are labels enough
    interval: 1m
    input_series:
      - {series: 'streamnb_accuracy_ratio{instance="worse", shard="0"}', values: 0.9x9 0.6x30}
      - {series: 'streamnb_baseline_accuracy_ratio{instance="worse", shard="0", baseline="majority"}', values: 0.5x40}
      - {series: 'streamnb_baseline_accuracy_ratio{instance="worse", shard="0", baseline="no_change"}', values: 0.7x40}
      - {series: 'streamnb_recent_labels{instance="worse", shard="0"}', values: 5000x40}
      - {series: 'streamnb_accuracy_ratio{instance="better", shard="0"}', values: 0.9x40}
      - {series: 'streamnb_baseline_accuracy_ratio{instance="better", shard="0", baseline="majority"}', values: 0.5x40}
      - {series: 'streamnb_baseline_accuracy_ratio{instance="better", shard="0", baseline="no_change"}', values: 0.7x40}
      - {series: 'streamnb_recent_labels{instance="better", shard="0"}', values: 5000x40}
      - {series: 'streamnb_accuracy_ratio{instance="young", shard="0"}', values: 0.6x40}
      - {series: 'streamnb_baseline_accuracy_ratio{instance="young", shard="0", baseline="majority"}', values: 0.5x40}
      - {series: 'streamnb_baseline_accuracy_ratio{instance="young", shard="0", baseline="no_change"}', values: 0.7x40}
      - {series: 'streamnb_recent_labels{instance="young", shard="0"}', values: 20x40}
    alert_rule_test:
      - {eval_time: 9m, alertname: StreamnbAccuracyUnderBaseline, exp_alerts: []}
      - eval_time: 30m
        alertname: StreamnbAccuracyUnderBaseline
        exp_alerts:
          - exp_labels: {severity: warning, instance: worse, shard: "0"}
            exp_annotations: &StreamnbAccuracyUnderBaseline
              summary: A guess that ignores the features beats the model.
              action: Look in the log for a column that vanished, and compare /model with what the producer now sends.

  - name: labels that stop fire only while predictions go on
    interval: 1m
    input_series:
      - {series: 'streamnb_scored_labels_total{instance="stopped", shard="0"}', values: 0+10x9 90x90}
      - {series: 'streamnb_records_total{instance="stopped", outcome="predicted"}', values: 0+10x100}
      - {series: 'streamnb_scored_labels_total{instance="flowing", shard="0"}', values: 0+10x100}
      - {series: 'streamnb_records_total{instance="flowing", outcome="predicted"}', values: 0+10x100}
      - {series: 'streamnb_scored_labels_total{instance="idle", shard="0"}', values: 90x100}
      - {series: 'streamnb_records_total{instance="idle", outcome="predicted"}', values: 90x100}
      - {series: 'streamnb_scored_labels_total{instance="trained", shard="0"}', values: 5000x100}
      - {series: 'streamnb_first_wait{instance="trained", shard="0"}', values: 1x100}
      - {series: 'streamnb_records_total{instance="trained", outcome="predicted"}', values: 0+10x100}
      - {series: 'streamnb_scored_labels_total{instance="never_labelled", shard="0"}', values: 0x100}
      - {series: 'streamnb_records_total{instance="never_labelled", outcome="predicted"}', values: 0+10x100}
    alert_rule_test:
      - {eval_time: 60m, alertname: StreamnbLabelsStopped, exp_alerts: []}
      - eval_time: 95m
        alertname: StreamnbLabelsStopped
        exp_alerts:
          - exp_labels: {severity: warning, instance: stopped, shard: "0"}
            exp_annotations: &StreamnbLabelsStopped
              summary: Predictions go on, but labels that used to come have stopped.
              action: Check the producer of labels, and whether streamnb_label_events_total shows them expired or unmatched.

  - name: reports that stop under a default label fire, although rows are still scored
    interval: 1m
    input_series:
      - {series: 'streamnb_labels_stopped{instance="stopped", shard="0"}', values: 0x9 1x30 0x10}
      - {series: 'streamnb_scored_labels_total{instance="stopped", shard="0"}', values: 0+10x50}
      - {series: 'streamnb_records_total{instance="stopped", outcome="predicted"}', values: 0+10x50}
      - {series: 'streamnb_labels_stopped{instance="flowing", shard="0"}', values: 0x50}
    alert_rule_test:
      - {eval_time: 20m, alertname: StreamnbLabelsStopped, exp_alerts: []}
      - eval_time: 30m
        alertname: StreamnbLabelsStopped
        exp_alerts:
          - exp_labels: {severity: warning, instance: stopped, shard: "0"}
            exp_annotations: *StreamnbLabelsStopped
      - {eval_time: 45m, alertname: StreamnbLabelsStopped, exp_alerts: []}

  - name: rows that are left out of a sample fire; rows that expire do not
    interval: 1m
    input_series:
      - {series: 'streamnb_unlabelled_rows_total{instance="full", shard="0", reason="sampled_out"}', values: 0x9 0+10x10 100x30}
      - {series: 'streamnb_unlabelled_rows_total{instance="roomy", shard="0", reason="expired"}', values: 0+10x50}
    alert_rule_test:
      - {eval_time: 9m, alertname: StreamnbWaitingRowsSampled, exp_alerts: []}
      - eval_time: 15m
        alertname: StreamnbWaitingRowsSampled
        exp_alerts:
          - exp_labels: {severity: warning, instance: full, shard: "0", reason: sampled_out}
            exp_annotations:
              summary: There is no room for all the rows that wait for a label, so only a sample is learned.
              action: The log names the cause. Raise --spill-limit, or give --spill a writable folder with room.
      - {eval_time: 45m, alertname: StreamnbWaitingRowsSampled, exp_alerts: []}

  - name: 5% of rejects fire; 0.1% do not
    interval: 1m
    input_series:
      - {series: 'streamnb_rejects_total{instance="many", reason="syntax"}', values: 0+50x20}
      - {series: 'streamnb_records_total{instance="many", outcome="rejected"}', values: 0+50x20}
      - {series: 'streamnb_records_total{instance="many", outcome="predicted"}', values: 0+1000x20}
      - {series: 'streamnb_rejects_total{instance="few", reason="syntax"}', values: 0+1x20}
      - {series: 'streamnb_records_total{instance="few", outcome="rejected"}', values: 0+1x20}
      - {series: 'streamnb_records_total{instance="few", outcome="predicted"}', values: 0+1000x20}
    alert_rule_test:
      - {eval_time: 5m, alertname: StreamnbRejectsHigh, exp_alerts: []}
      - eval_time: 15m
        alertname: StreamnbRejectsHigh
        exp_alerts:
          - exp_labels: {severity: warning, instance: many}
            exp_annotations: &StreamnbRejectsHigh
              summary: More than 1% of the records are refused.
              action: Read the reasons in the rejects topic or file, mend the producer, and send those records again.

  - name: old unsaved changes fire; an idle worker or one that keeps no state does not
    interval: 1m
    input_series:
      - {series: 'streamnb_unsaved_since_timestamp_seconds{instance="stale", shard="0"}', values: 0 60x30}
      - {series: 'streamnb_unsaved_since_timestamp_seconds{instance="saving", shard="0"}', values: 0+60x30}
      - {series: 'streamnb_unsaved_since_timestamp_seconds{instance="idle", shard="0"}', values: 0x30}
    alert_rule_test:
      - {eval_time: 10m, alertname: StreamnbSaveStale, exp_alerts: []}
      - eval_time: 25m
        alertname: StreamnbSaveStale
        exp_alerts:
          - exp_labels: {severity: warning, instance: stale, shard: "0"}
            exp_annotations: &StreamnbSaveStale
              summary: The model has had unsaved changes for more than 15 minutes.
              action: Check the space and the permissions of the --state folder, or the health of the state topic.
