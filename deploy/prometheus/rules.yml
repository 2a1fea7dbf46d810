# Alerts on onset itself, which cannot report its own failure. They expect it to be scraped as the job `onset`.
groups:
  - name: onset
    rules:
      - alert: OnsetDown
        expr: up{job="onset"} == 0 or absent(up{job="onset"})
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: onset cannot be scraped, so changes may go unnoticed.

      - alert: OnsetNetworkDown
        expr: onset_network_up == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Network {{ $labels.network }} cannot commit readings. Check the disk and the log.

      - alert: OnsetNotificationsFailing
        expr: >-
          sum by (job, notifier) (increase(onset_notifications_total{outcome="failed"}[6m])) > 0
          unless sum by (job, notifier) (increase(onset_notifications_total{outcome="delivered"}[6m])) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Alarms are waiting because {{ $labels.notifier }} does not take them.

      - alert: OnsetStoreDamaged
        expr: onset_damaged_records_total > 0
        labels: { severity: warning }
        annotations:
          summary: A stored event is damaged, and has been passed over. The log of {{ $labels.instance }} names it.

      # A gap found at start-up is counted before the first scrape.
      - alert: OnsetNotificationsLost
        expr: >-
          increase(onset_notifier_gaps_total[1h]) > 0
          or (onset_notifier_gaps_total > 0 unless onset_notifier_gaps_total offset 1h)
        labels: { severity: warning }
        annotations:
          summary: Alarms expired before {{ $labels.notifier }} took them.

      - alert: OnsetNotificationsRefused
        expr: increase(onset_notifications_total{outcome="set_aside"}[1h]) > 0 or onset_notifier_stopped == 1
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.notifier }} refuses notifications. The log of {{ $labels.instance }} names them."

      - alert: OnsetMqttDisconnected
        expr: onset_mqtt_connected == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Network {{ $labels.network }} has lost its MQTT broker.

      - alert: OnsetWithoutNats
        expr: onset_cluster_lease_held == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: This instance cannot join its cluster. Check NATS.

      - alert: OnsetTurningRequestsAway
        expr: sum without (reason) (rate(onset_refused_total{reason=~"unavailable|connections"}[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: onset is overloaded or without its store, and senders have to retry.

      - alert: OnsetRejectingReadings
        expr: >-
          sum by (job, network) (rate(onset_readings_total{outcome="rejected"}[5m]))
          / sum by (job, network) (rate(onset_readings_total[5m])) > 0.05
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Network {{ $labels.network }} rejects {{ $value | humanizePercentage }} of its readings.

      - alert: OnsetSlowCommits
        expr: histogram_quantile(0.9, rate(onset_commit_seconds_bucket[5m])) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: One commit in ten takes over a second, and every acknowledgement waits for one.
