{{- if .Values.dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "sayso.name" . }}-dashboard
  labels:
    {{- include "sayso.labels" . | nindent 4 }}
    {{- with .Values.dashboard.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
data:
  sayso.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
