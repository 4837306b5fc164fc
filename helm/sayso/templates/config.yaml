{{- if and .Values.central.enabled (or .Values.oidc.config .Values.notify.receivers) }}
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
  {{- with .Values.notify.receivers }}
  notify.yaml: {{ dict "receivers" . | toYaml | printf "%s\n" | quote }}
  {{- end }}
{{- end }}
