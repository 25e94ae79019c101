groups:
  - name: streamnb
    rules:
      - alert: StreamnbDown
        expr: up{job="streamnb"} == 0 or absent(up{job="streamnb"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A streamnb worker does not answer.
          action: Read the last line of its log, which names the cause, then start it again.

      - alert: StreamnbStalled
        expr: |
          streamnb_stalled == 1
          or (
            min_over_time(streamnb_kafka_consumer_lag_messages[5m]) > 0
            and time() - streamnb_last_progress_timestamp_seconds > 300
          )
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: streamnb has work to do and makes no progress.
          action: Open /healthz to see what it waits for, then check the broker, the disk or the reader of its output.

      - alert: StreamnbLagGrowing
        expr: |
          streamnb_kafka_consumer_lag_messages > 1000
          and deriv(streamnb_kafka_consumer_lag_messages[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Input arrives faster than streamnb classifies it.
          action: Give the worker more CPU, leave out columns with --ignore, or move to a faster --model or more --shards.

      # The margin of two points allows for chance in a window of 1,000 labels, the least that it is once full.
      - alert: StreamnbAccuracyUnderBaseline
        expr: |
          streamnb_accuracy_ratio < max without (baseline) (streamnb_baseline_accuracy_ratio) - 0.02
          and streamnb_recent_labels >= 1000
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A guess that ignores the features beats the model.
          action: Look in the log for a column that vanished, and compare /model with what the producer now sends.

      # Under --default-label silent rows are scored too, so the worker itself tells when reports stop.
      - alert: StreamnbLabelsStopped
        expr: |
          streamnb_labels_stopped == 1
          or (
            (increase(streamnb_scored_labels_total[1h]) == 0 and streamnb_scored_labels_total > 0)
            and ignoring (shard, outcome) increase(streamnb_records_total{outcome="predicted"}[1h]) > 0
            unless streamnb_first_wait == 1
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Predictions go on, but labels that used to come have stopped.
          action: Check the producer of labels, and whether streamnb_label_events_total shows them expired or unmatched.

      - alert: StreamnbWaitingRowsSampled
        expr: increase(streamnb_unlabelled_rows_total{reason="sampled_out"}[15m]) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: There is no room for all the rows that wait for a label, so only a sample is learned.
          action: The log names the cause. Raise --spill-limit, or give --spill a writable folder with room.

      - alert: StreamnbRejectsHigh
        expr: |
          sum without (reason) (rate(streamnb_rejects_total[5m]))
          / sum without (outcome) (rate(streamnb_records_total[5m])) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than 1% of the records are refused.
          action: Read the reasons in the rejects topic or file, mend the producer, and send those records again.

      - alert: StreamnbSaveStale
        expr: time() - (streamnb_unsaved_since_timestamp_seconds > 0) > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The model has had unsaved changes for more than 15 minutes.
          action: Check the space and the permissions of the --state folder, or the health of the state topic.
