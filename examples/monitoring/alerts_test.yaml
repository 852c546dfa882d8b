# promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]
tests:
  - name: all is well for an hour, and then nothing is
    interval: 1m
    input_series:
      - { series: 'finlua_oldest_pending_deletion_seconds{job="j", key="k"}', values: 5x60 5+60x60 }
      - { series: 'finlua_keys_abandoned_total{job="j", key="k"}', values: 0x60 1x60 }
      - { series: 'finlua_keys_lost_total{job="j", key="k"}', values: 0x60 1x60 }
      - { series: 'finlua_brake_tripped{job="j", key="k"}', values: 0x60 1x60 }
      - { series: 'finlua_tombstones_overdue{job="j", key="k"}', values: 0x60 1x60 }
      - { series: 'finlua_records_unreadable{job="j"}', values: 0x60 1x60 }
      - { series: 'finlua_orphans{job="j", key="k"}', values: 0x60 1x60 }
      - { series: 'finlua_inventory_failed{job="j", key="k"}', values: 0x60 1x60 }
      - { series: 'finlua_copies{job="j", key="k"}', values: 0x20 1x100 }
      - { series: 'finlua_audit_lines_dropped_total{job="j"}', values: 0x60 1x60 }
      - { series: 'finlua_watch_up{job="j", key="k", resource="pods"}', values: 1x55 0x2 1 0x60 }
      - { series: 'finlua_resources_denied{job="j"}', values: 0x60 1x60 }
      - { series: 'finlua_scripts_refused{job="j"}', values: 0x60 1x60 }
      - { series: 'finlua_leader{job="j", pod="a"}', values: 1x60 0x60 }
      - { series: 'finlua_leader{job="j", pod="b"}', values: 0x120 }
      - { series: 'finlua_leader{job="j", pod="c", shard="1/2"}', values: 1x120 }
    promql_expr_test:
      - { expr: 'ALERTS{alertstate="firing"}', eval_time: 58m, exp_samples: [] }
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 100m
        exp_samples:
          - { labels: '{alertname="FinluaAuditDropped"}', value: 1 }
          - { labels: '{alertname="FinluaBrakeTripped"}', value: 1 }
          - { labels: '{alertname="FinluaCleanupAbandoned"}', value: 1 }
          - { labels: '{alertname="FinluaCleanupLost"}', value: 1 }
          - { labels: '{alertname="FinluaCopies"}', value: 1 }
          - { labels: '{alertname="FinluaDeletionStuck"}', value: 1 }
          - { labels: '{alertname="FinluaInventoryFailed"}', value: 1 }
          - { labels: '{alertname="FinluaNoLeader"}', value: 1 }
          - { labels: '{alertname="FinluaOrphans"}', value: 1 }
          - { labels: '{alertname="FinluaRecordUnreadable"}', value: 1 }
          - { labels: '{alertname="FinluaRightsMissing"}', value: 1 }
          - { labels: '{alertname="FinluaScriptRefused"}', value: 1 }
          - { labels: '{alertname="FinluaTombstoneOverdue"}', value: 1 }
          - { labels: '{alertname="FinluaWatchDown"}', value: 1 }
