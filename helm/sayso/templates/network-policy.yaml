{{- if and .Values.central.enabled .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "sayso.name" . }}
  labels:
    {{- include "sayso.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include "sayso.central.selector" . | nindent 6 }}
  {{- with .Values.networkPolicy }}
  policyTypes: [Ingress{{ if .egress }}, Egress{{ end }}]
  ingress:
    {{- range $port, $peers := dict "grpc" .grpcFrom "inbox" .inboxFrom "sayso-metrics" .metricsFrom }}
    {{- /* A rule with no peers would admit everyone. */}}
    {{- if $peers }}
    - ports: [{port: {{ $port }}}]
      from:
        {{- toYaml $peers | nindent 8 }}
    {{- end }}
    {{- end }}
  {{- with .egress }}
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- end }}
{{- end }}
