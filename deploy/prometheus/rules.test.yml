rule_files: [rules.yml]

tests:
  - name: a healthy server, with the odd retry and bad reading, raises nothing
    interval: 1m
    input_series:
      - { series: 'up{job="onset"}', values: 1x10 0 1x20 }
      - { series: 'onset_network_up{network="a"}', values: 1x30 }
      - { series: 'onset_notifications_total{notifier="n", outcome="failed"}', values: 0+1x30 }
      - { series: 'onset_notifications_total{notifier="n", outcome="delivered"}', values: 0+1x30 }
      - { series: 'onset_notifier_gaps_total{notifier="n"}', values: 0x30 }
      - { series: 'onset_mqtt_connected{network="a"}', values: 1x10 0 0 1x20 }
      - { series: "onset_cluster_lease_held", values: 0 1x30 }
      - { series: 'onset_refused_total{reason="invalid"}', values: 0+9x30 }
      - { series: 'onset_refused_total{reason="unavailable"}', values: 0x10 5x20 }
      - { series: 'onset_readings_total{network="a", outcome="accepted"}', values: 0+100x30 }
      - { series: 'onset_readings_total{network="a", outcome="rejected"}', values: 0+1x30 }
      - { series: 'onset_commit_seconds_bucket{le="1"}', values: 0+99x30 }
      - { series: 'onset_commit_seconds_bucket{le="+Inf"}', values: 0+100x30 }
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[30m])
        eval_time: 30m
        exp_samples: []

  - name: each fault raises its alert
    interval: 1m
    input_series:
      - { series: 'up{job="onset"}', values: 0x30 }
      - { series: 'onset_network_up{network="a"}', values: 0x30 }
      - { series: 'onset_notifications_total{notifier="n", outcome="failed"}', values: 0+6x30 }
      - { series: 'onset_notifications_total{notifier="n", outcome="delivered"}', values: 3x30 }
      - { series: 'onset_notifier_gaps_total{notifier="n"}', values: 1x30 }
      - { series: "onset_damaged_records_total", values: 1x30 }
      - { series: 'onset_mqtt_connected{network="a"}', values: 0x30 }
      - { series: "onset_cluster_lease_held", values: 0x30 }
      - { series: 'onset_refused_total{reason="unavailable"}', values: 0+5x30 }
      - { series: 'onset_readings_total{network="a", outcome="accepted"}', values: 0+75x30 }
      - { series: 'onset_readings_total{network="a", outcome="rejected"}', values: 0+25x30 }
      - { series: 'onset_commit_seconds_bucket{le="1"}', values: 0+50x30 }
      - { series: 'onset_commit_seconds_bucket{le="4"}', values: 0+100x30 }
      - { series: 'onset_commit_seconds_bucket{le="+Inf"}', values: 0+100x30 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="OnsetDown"}', value: 1 }
          - { labels: '{alertname="OnsetNetworkDown"}', value: 1 }
          - { labels: '{alertname="OnsetNotificationsFailing"}', value: 1 }
          - { labels: '{alertname="OnsetStoreDamaged"}', value: 1 }
          - { labels: '{alertname="OnsetNotificationsLost"}', value: 1 }
          - { labels: '{alertname="OnsetMqttDisconnected"}', value: 1 }
          - { labels: '{alertname="OnsetWithoutNats"}', value: 1 }
          - { labels: '{alertname="OnsetTurningRequestsAway"}', value: 1 }
          - { labels: '{alertname="OnsetRejectingReadings"}', value: 1 }
          - { labels: '{alertname="OnsetSlowCommits"}', value: 1 }
    alert_rule_test:
      - alertname: OnsetRejectingReadings
        eval_time: 30m
        exp_alerts:
          - exp_labels: { network: a, severity: warning }
            exp_annotations: { summary: Network a rejects 25% of its readings. }

  - name: a server that has vanished from discovery is down
    alert_rule_test:
      - alertname: OnsetDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: { job: onset, severity: critical }
            exp_annotations: { summary: "onset cannot be scraped, so changes may go unnoticed." }
