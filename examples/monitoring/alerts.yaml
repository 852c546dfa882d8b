groups:
  - name: finlua
    rules:
      - alert: FinluaDeletionStuck
        expr: max by (job, key) (finlua_oldest_pending_deletion_seconds) > 1800
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.key }} has held an object for half an hour; see finlua status"
      - alert: FinluaCleanupAbandoned
        expr: sum by (job, key) (increase(finlua_keys_abandoned_total[1h])) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.key }} was released without its cleanup; see the Event CleanupAbandoned"
      - alert: FinluaCleanupLost
        expr: sum by (job, key) (increase(finlua_keys_lost_total[1h])) > 0
        labels: { severity: warning }
        annotations:
          summary: "An object went without the cleanup of {{ $labels.key }}; see the Event CleanupLost, and finlua sweep"
      - alert: FinluaBrakeTripped
        expr: max by (job, key) (finlua_brake_tripped) == 1
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.key }} has paused itself after many deletions; see finlua status"
      - alert: FinluaTombstoneOverdue
        expr: max by (job, key) (finlua_tombstones_overdue) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A tombstone of {{ $labels.key }} is over an hour past its time; see finlua status"
      - alert: FinluaRecordUnreadable
        expr: max by (job) (finlua_records_unreadable) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A tombstone or an adoption cannot be read; the engine's log names it"
      - alert: FinluaCopies
        expr: sum by (job, key) (finlua_copies) > 0
        for: 1h
        labels: { severity: info }
        annotations:
          summary: "Objects with {{ $labels.key }} are copies, whose deletion will hang; see finlua adopt"
      - alert: FinluaAuditDropped
        expr: sum by (job) (increase(finlua_audit_lines_dropped_total[1h])) > 0
        labels: { severity: warning }
        annotations:
          summary: "Lines of the audit were dropped; the engine's log says why"
      - alert: FinluaWatchDown
        expr: min by (job, key, resource) (finlua_watch_up) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.key }} is not watching {{ $labels.resource }}"
      - alert: FinluaRightsMissing
        expr: max by (job) (finlua_resources_denied) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "New objects get no key; the engine's log names the missing rule"
      - alert: FinluaScriptRefused
        expr: max by (job) (finlua_scripts_refused) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A script does not load; unless it is in a ConfigMap, a restart would fail"
      - alert: FinluaTwoEngines
        expr: max by (job, key, engine) (finlua_rival_engine) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The engine {{ $labels.engine }} has {{ $labels.key }} too; take the key out of one"
      - alert: FinluaKeyWithoutScript
        expr: max by (job, key) (finlua_ownerless_key) == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Objects that have {{ $labels.key }} cannot be deleted; bring its script back, or see finlua retire"
      - alert: FinluaOrphans
        expr: max by (job, key) (finlua_orphans) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Outside data of {{ $labels.key }} has no object; see finlua sweep"
      - alert: FinluaInventoryFailed
        expr: max by (job, key) (finlua_inventory_failed) == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The orphans of {{ $labels.key }} are not known; finlua status says why"
      - alert: FinluaNoLeader
        expr: max by (job, shard) (finlua_leader) == 0 or absent(finlua_leader)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "No engine is at work on shard {{ $labels.shard }}"
