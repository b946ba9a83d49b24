{{- $monitoring := .Values.monitoring }}
{{- $job := printf "job=%q" (include "drainable.name" .) }}
{{- if and $monitoring.serviceMonitor (not .Values.webhooks.url) }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "drainable.metadata" . | nindent 2 }}
    {{- with $monitoring.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels:
      {{- include "drainable.labels" . | nindent 6 }}
  endpoints:
    # Keeps a finding's namespace from being replaced by the webhook's own.
    - {port: admin, honorLabels: true}
{{- end }}
{{- if $monitoring.alertRules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "drainable.metadata" . | nindent 2 }}
    {{- with $monitoring.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  groups:
    - name: drainable
      rules:
        - alert: DrainableDown
          expr: absent(up{ {{- $job -}} } == 1)
          for: 5m
          labels: {severity: critical}
          annotations: {summary: No replica of the webhook answers.}
        - alert: DrainableCertificateExpiring
          expr: (drainable_certificate_expiry_timestamp_seconds{ {{- $job -}} } > 0) - time() < 7 * 86400
          for: 1h
          labels: {severity: warning}
          annotations: {summary: The serving certificate has not been renewed.}
        - alert: DrainableReloadFailing
          expr: drainable_reload_failing{ {{- $job -}} } == 1
          for: 10m
          labels: {severity: warning}
          annotations: {summary: A changed policy or certificate cannot be loaded. See the logs.}
        - alert: DrainableCacheNotCurrent
          expr: max by (pod) (drainable_cache_state{ {{- $job -}}, state=~"cold|stale|forbidden"}) == 1
          for: 10m
          labels: {severity: warning}
          annotations: {summary: A kind is not being watched. Some or all rules that need a second object are silent. See the logs.}
        - alert: DrainableDrainBlocked
          expr: >-
            max by (namespace, rule) (drainable_standing_findings{ {{- $job -}},
            rule=~"pdb-(allows-no-disruption|too-tight|overlap|unscalable-pods)|.*tolerates-cordon"}) > 0
          for: 1h
          labels: {severity: warning}
          annotations: {summary: An object would stall a drain. Run drainable check --cluster.}
        {{- if (.Values.handOver).enabled }}
        {{- $handOverJob := printf "job=%q" (printf "%s-hand-over" (include "drainable.name" .)) }}
        - alert: DrainableEvictionHeld
          expr: max(drainable_hand_over_longest_hold_seconds{ {{- $handOverJob -}} }) > 300
          labels: {severity: warning}
          annotations: {summary: An eviction has waited 5 minutes for a replacement. Look for pods with pod-template-hash=released.}
        - alert: DrainableHandOversFailing
          expr: >-
            absent(drainable_hand_over_failing{ {{- $handOverJob -}} } == 0) or
            max(drainable_reload_failing{ {{- $handOverJob -}} }) == 1 or
            sum(increase(drainable_hand_over_evictions_total{ {{- $handOverJob -}}, outcome="failed"}[15m])) > 0
          for: 5m
          labels: {severity: warning}
          annotations: {summary: Evictions may go ahead without a hand-over. See the hand-over webhook's logs.}
        {{- end }}
        {{- if .Values.monitor.enabled }}
        {{- $monitorJob := printf "job=%q" (printf "%s-monitor" (include "drainable.name" .)) }}
        - alert: DrainableNodeBlocked
          expr: max by (node) (drainable_forecast_node_verdict{ {{- $monitorJob -}}, verdict="blocked"}) == 1
          for: 1h
          labels: {severity: warning}
          annotations: {summary: The node would not drain. drainable_forecast_blocker names the cause.}
        - alert: DrainableNodeUnknown
          expr: >-
            max by (node) (drainable_forecast_node_verdict{ {{- $monitorJob -}}, verdict="unknown"}) == 1
            unless on () drainable_forecast_failing{ {{- $monitorJob -}} } == 1
          for: 1h
          labels: {severity: info}
          annotations: {summary: The node may not drain. drainable_forecast_doubt names what is not known.}
        {{- $intervalSeconds := toDate "2006 -0700" "1970 +0000" | dateModify .Values.monitor.interval | unixEpoch }}
        - alert: DrainableForecastStale
          expr: >-
            absent(time() - drainable_forecast_last_success_timestamp_seconds{ {{- $monitorJob -}} }
            < 3 * {{ $intervalSeconds }})
          for: 15m
          labels: {severity: warning}
          annotations: {summary: The monitor is down or its forecasts fail. See its logs.}
        {{- end }}
{{- end }}
