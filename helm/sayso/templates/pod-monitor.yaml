{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "sayso.name" . }}-gates
  labels:
    {{- include "sayso.labels" . | nindent 4 }}
    {{- with .Values.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "sayso.gate.labels" . | nindent 6 }}
  podMetricsEndpoints:
    - {port: sayso-metrics, interval: {{ .Values.serviceMonitor.interval }}}
{{- end }}
