# promtool test rules infra/prometheus/alerts_test.yml
# Each alert is quiet at first, and fires at the end.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  # One dead replica is fine while another is up.
  - interval: 1m
    input_series:
      - {series: 'up{job="arena",service="broker"}', values: 1x60}
      - {series: 'up{job="arena",service="broker-worker"}', values: 1x60}
      - {series: 'up{job="arena",service="relay"}', values: 1x60}
      - {series: 'up{job="arena",service="ingest"}', values: 1x60}
      - {series: 'up{job="arena",service="ranking"}', values: 1x60}
      - {series: 'up{job="arena",service="reports"}', values: 1x60}
      - {series: 'up{job="arena",service="broker",instance="second"}', values: 0x60}
      - {series: 'up{job="arena",service="ledger"}', values: 1x30 0x30}
    alert_rule_test:
      - {eval_time: 29m, alertname: ArenaServiceDown}
      - eval_time: 60m
        alertname: ArenaServiceDown
        exp_alerts:
          - exp_labels: {severity: critical, service: ledger}
            exp_annotations: {summary: "No replica of ledger is up."}
  - interval: 1m
    input_series:
      - {series: 'arena_database_up', values: 1x30 0x30}
    alert_rule_test:
      - {eval_time: 29m, alertname: ArenaDatabaseDown}
      - eval_time: 60m
        alertname: ArenaDatabaseDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "The database does not answer."}
  # Probes do not dilute failures.
  - interval: 1m
    input_series:
      - {series: 'arena_http_requests_total{route="/readyz",status="200"}', values: 0+900x60}
      - series: 'arena_http_requests_total{route="/api/v1/sessions",status="201"}'
        values: 0+100x60
      - series: 'arena_http_requests_total{route="/api/v1/sessions",status="503"}'
        values: 0+1x30 50+20x30
    alert_rule_test:
      - {eval_time: 29m, alertname: ArenaRequestsFailing}
      - eval_time: 60m
        alertname: ArenaRequestsFailing
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "More than 5% of requests fail."}
  - interval: 1m
    input_series:
      - series: 'arena_http_request_seconds_bucket{method="POST",route="/api/v1/sessions",le="0.1"}'
        values: 0+9x30 270x30
      - series: 'arena_http_request_seconds_bucket{method="POST",route="/api/v1/sessions",le="5.0"}'
        values: 0+9x61
      - series: 'arena_http_request_seconds_bucket{method="POST",route="/api/v1/sessions",le="+Inf"}'
        values: 0+9x61
    alert_rule_test:
      - {eval_time: 29m, alertname: ArenaAssignmentSlow}
      - eval_time: 60m
        alertname: ArenaAssignmentSlow
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Assignments take more than a second."}
  - interval: 1m
    input_series:
      - {series: 'arena_oldest_event_seconds{consumer="ingest"}', values: 5x30 60+60x30}
    alert_rule_test:
      - {eval_time: 29m, alertname: ArenaEventsWaiting}
      - eval_time: 60m
        alertname: ArenaEventsWaiting
        exp_alerts:
          - exp_labels: {severity: warning, consumer: ingest}
            exp_annotations: {summary: "Events have waited over 10 minutes for ingest."}
  - interval: 1m
    input_series:
      - {series: 'arena_events_parked{consumer="reports"}', values: 0x30 2x30}
    alert_rule_test:
      - {eval_time: 29m, alertname: ArenaEventsParked}
      - eval_time: 60m
        alertname: ArenaEventsParked
        exp_alerts:
          - exp_labels: {severity: warning, consumer: reports}
            exp_annotations: {summary: "reports has parked events."}
  # A quiet arena has an old board.
  - interval: 1m
    input_series:
      - {series: 'arena_board_age_seconds{platform="DROID"}', values: 0+60x60}
      - {series: 'arena_sessions{status="counted"}', values: 9x30 10+1x30}
    alert_rule_test:
      - {eval_time: 29m, alertname: ArenaBoardStale}
      - eval_time: 60m
        alertname: ArenaBoardStale
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Sessions are counted, but no new board is published."}
  - interval: 1m
    input_series:
      - {series: 'arena_ledger_imbalance', values: 0x30 -1x30}
    alert_rule_test:
      - {eval_time: 29m, alertname: ArenaLedgerUnbalanced}
      - eval_time: 60m
        alertname: ArenaLedgerUnbalanced
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "The ledger does not balance."}
  # A new arena has no policies.
  - interval: 1m
    input_series:
      - {series: 'arena_policy_servers{health="sound"}', values: 0x30 1x30}
      - {series: 'arena_policy_servers{health="down"}', values: 0x30 1x30}
    alert_rule_test:
      - {eval_time: 29m, alertname: ArenaPoolTooSmall}
      - eval_time: 60m
        alertname: ArenaPoolTooSmall
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Fewer than two policy servers are sound."}
  - interval: 1m
    input_series:
      - {series: 'arena_relay_overhead_seconds_bucket{le="0.005"}', values: 0+9x30 270x30}
      - {series: 'arena_relay_overhead_seconds_bucket{le="0.5"}', values: 0+9x61}
      - {series: 'arena_relay_overhead_seconds_bucket{le="+Inf"}', values: 0+9x61}
    alert_rule_test:
      - {eval_time: 29m, alertname: ArenaRelaySlow}
      - eval_time: 60m
        alertname: ArenaRelaySlow
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "The relay adds more than 50 ms to an inference."}
  # Some failures among replies are normal.
  - interval: 1m
    input_series:
      - {series: 'arena_llm_failures_total', values: 0+1x60}
      - {series: 'arena_llm_tokens_total', values: 0+500x15 7500x45}
    alert_rule_test:
      - {eval_time: 29m, alertname: ArenaModelFailing}
      - eval_time: 60m
        alertname: ArenaModelFailing
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "The model endpoint gives no usable reply."}
  - interval: 1m
    input_series:
      - {series: 'arena_llm_budget_tokens', values: 1000x60}
      - {series: 'arena_llm_budget_used_tokens', values: 0+16x60}
    alert_rule_test:
      - {eval_time: 29m, alertname: ArenaModelBudgetSpent}
      - eval_time: 60m
        alertname: ArenaModelBudgetSpent
        exp_alerts:
          - exp_labels: {severity: info}
            exp_annotations: {summary: "Today's token budget is nearly or wholly spent."}
  - interval: 1m
    input_series:
      - {series: 'arena_audit_findings{platform="DROID"}', values: 0x30 1x30}
    alert_rule_test:
      - {eval_time: 29m, alertname: ArenaAuditFindings}
      - eval_time: 60m
        alertname: ArenaAuditFindings
        exp_alerts:
          - exp_labels: {severity: info, platform: DROID}
            exp_annotations: {summary: "The audit has findings on DROID."}
  - interval: 1m
    input_series:
      - {series: 'arena_sessions{status="held"}', values: 1x1500}
    alert_rule_test:
      - {eval_time: 29m, alertname: ArenaSessionsHeld}
      - eval_time: 25h
        alertname: ArenaSessionsHeld
        exp_alerts:
          - exp_labels: {severity: info}
            exp_annotations: {summary: "Sessions have waited a day for review."}
