# Alerts for maism. List this file under rule_files in prometheus.yml, and scrape all the managers
# of one fabric under one job whose name starts with "maism". Thresholds on ports are in maism's
# own policy, so that `maism status`, `maism ack` and these alerts agree.
groups:
  - name: maism-manager
    rules:
      - alert: MaismDown
        expr: up{job=~"maism.*"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "maism on {{ $labels.instance }} does not answer"
          description: "Run `systemctl status maism` there."
      - alert: MaismNoMaster
        # Drop this rule where maism only observes, or stands by for another kind of manager.
        expr: >
          max by (job) (up{job=~"maism.*"}) unless max by (job) (maism_role{role="master"}) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No manager of {{ $labels.job }} is master"
          description: "New connections fail and faults go unrepaired. Run `maism status` on each."
      - alert: MaismTwoMasters
        expr: sum by (job) (maism_role{role="master"}) > 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} has {{ $value }} masters"
          description: "The fabric is split, or the managers have different SM keys."
      - alert: MaismMasterUnsteady
        expr: sum by (job) (increase(maism_master_terms_total[30m])) > 3
        labels: {severity: warning}
        annotations:
          summary: "The master of {{ $labels.job }} keeps changing"
          description: "Run `maism events` on each manager."
      - alert: MaismStandbyOutOfStep
        expr: maism_standbys_out_of_step > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} standbys of {{ $labels.job }} lack the master's state"
          description: "A takeover could lose orders. `maism status` on the master says why."
      - alert: MaismProblem
        expr: maism_open_problems{severity="error"} > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "maism on {{ $labels.instance }} reports {{ $value }} errors"
          description: "Run `maism status` there."
      - alert: MaismSweepsStopped
        expr: >
          increase(maism_sweeps_total[15m]) == 0 and maism_sweeps_total offset 15m
          and on (job, instance) maism_role{role="master"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The master on {{ $labels.instance }} has stopped sweeping"
          description: "Run `maism status` there. Widen this range if sweep.interval is longer."
      - alert: MaismLinksInactive
        expr: >
          maism_fabric_inactive_links > 0 and on (job, instance) maism_role{role="master"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} links of {{ $labels.job }} are up but carry no traffic"
          description: "`maism status` names them."
      - alert: MaismSaOverloaded
        expr: >
          sum by (job, instance)
          (rate(maism_sa_dropped_total{reason=~"backlog|stale|overflow"}[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The SA on {{ $labels.instance }} drops requests"
          description: "Hosts ask faster than it answers, so jobs start slowly."
      - alert: MaismQueueOverflow
        expr: rate(maism_mai_dropped_total{manager!="sa"}[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A queue of {{ $labels.manager }} on {{ $labels.instance }} overflows"
          description: "Look for a storm of traps in `maism events`, or a host short of CPU."
      - alert: MaismCountersStale
        expr: time() - maism_pm_last_poll_timestamp_seconds > 900
        labels: {severity: warning}
        annotations:
          summary: "maism on {{ $labels.instance }} has polled no counters for 15 minutes"
          description: "Its own link may be down. Raise this limit if pm.interval is longer."
      - alert: MaismCountersSaturated
        expr: maism_pm_saturated_ports > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} ports have a counter stuck at its maximum"
          description: "Further errors there go unseen. Clear them, or allow pm.clear_counters."

  - name: maism-cables
    rules:
      - alert: MaismCableErrors
        expr: maism_port_finding{finding!~"narrow_link|slow_link|congestion|silent"} == 1
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.finding }} at {{ $labels.name }}[{{ $labels.port }}], cabled to
            {{ $labels.peer_name }}[{{ $labels.peer_port }}]
          description: "`maism status` has the remedy, and `maism ack` silences it."
      - alert: MaismCableDegraded
        expr: maism_port_finding{finding=~"narrow_link|slow_link"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.finding }} from {{ $labels.name }}[{{ $labels.port }}] to
            {{ $labels.peer_name }}[{{ $labels.peer_port }}]
          description: "It runs below what both ends support. Reseat or replace the cable."
      - alert: MaismCableCongested
        expr: maism_port_finding{finding="congestion"} == 1
        for: 15m
        labels: {severity: info}
        annotations:
          summary: >-
            {{ $labels.name }}[{{ $labels.port }}] keeps waiting to send to
            {{ $labels.peer_name }}[{{ $labels.peer_port }}]
          description: "`maism top` shows what else is busy."
      - alert: MaismNodeSilent
        expr: max by (job, guid, name) (maism_port_finding{finding="silent"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} has a link but does not answer for its counters"
          description: "A host that is hung looks like this."
