{{- if .Values.central.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "sayso.name" . }}-config
  labels:
    {{- include "sayso.labels" . | nindent 4 }}
data:
  {{- with .Values.oidc.config }}
  oidc.yaml: {{ toYaml . | printf "%s\n" | quote }}
  {{- end }}
  {{- /* Even with none: only a process that has the file forgets a receiver that has left it. */}}
  notify.yaml: {{ dict "receivers" (.Values.notify.receivers | default list) | toYaml | printf "%s\n" | quote }}
{{- end }}
