# These rules expect a job named pilotlight. They use max because all replicas show the same machines and bootstraps.
groups:
  - name: pilotlight
    rules:
      - alert: PilotlightDown
        expr: up{job="pilotlight"} == 0 or pilotlight_ready == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} is down or refusing reports; its /readyz says why"}
      - alert: PilotlightDefinitionsNotLoaded
        expr: pilotlight_definition_errors > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} serves the last good state of its data directory; run pilotlight status"}
      - alert: PilotlightMachineProblems
        expr: max(pilotlight_machines_with_problem) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Machines with a problem: {{ $value }}; run pilotlight machines"}
      - alert: PilotlightClaimsUnapproved
        expr: max(pilotlight_machines_unapproved) > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Machines that wait for pilotlight approve: {{ $value }}"}
      - alert: PilotlightBootstrapStuck
        expr: >-
          max by (bootstrap) (pilotlight_bootstrap_members_confirmed) > 0
          unless max by (bootstrap) (pilotlight_bootstrap_state{state="ready"}) == 1
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "Not ready after 30 minutes; run pilotlight bootstrap status {{ $labels.bootstrap }}"}
      - alert: PilotlightMachinesDown
        expr: max by (health) (pilotlight_machines_health{health=~"silent|failing"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $value }} machines are {{ $labels.health }}; run pilotlight machines --health {{ $labels.health }}"}
      - alert: PilotlightBelowMinReady
        expr: >-
          max by (bootstrap) (pilotlight_bootstrap_members_up) < max by (bootstrap) (pilotlight_bootstrap_min_ready)
          and max by (bootstrap) (pilotlight_bootstrap_members_ready) >= max by (bootstrap) (pilotlight_bootstrap_min_ready)
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "Too few members are up; run pilotlight bootstrap status {{ $labels.bootstrap }}"}
      - alert: PilotlightMachinesBehind
        expr: max(pilotlight_machines_behind) > 0
        for: 1d
        labels: {severity: warning}
        annotations: {summary: "Machines that lack their bundles' changes: {{ $value }}; run pilotlight rollout start"}
      - alert: PilotlightMachinesOutdated
        expr: max(pilotlight_machines_outdated) > 0
        for: 7d
        labels: {severity: info}
        annotations: {summary: "Machines with an earlier kernel or config: {{ $value }}; run pilotlight rollout start --reprovision"}
      - alert: PilotlightRolloutStuck
        expr: max by (rollout) (pilotlight_rollout_problem) > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The rollout to {{ $labels.rollout }} has stopped or is held up; run pilotlight rollout status"}
      - alert: PilotlightTransfersFailing
        expr: increase(pilotlight_tftp_transfers_total{outcome="failed"}[15m]) > 3
        labels: {severity: warning}
        annotations: {summary: "TFTP transfers from {{ $labels.instance }} break off; check firewalls, NAT and the MTU"}
      - alert: PilotlightWebhooksFailing
        expr: max(pilotlight_webhook_receivers_failing) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Webhooks cannot be delivered; the log of the server that sends them names the receiver"}
      - alert: PilotlightWebhooksLost
        expr: increase(pilotlight_webhook_tries_total{result="dropped"}[1h]) > 0
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} has given up a webhook; its log names the event and the receiver"}
