{{- if .Values.policy.text }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "sayso.name" . }}-policy
  labels:
    {{- include "sayso.labels" . | nindent 4 }}
data:
  # Quoted, so that the text and its digest are the file's, byte for byte.
  {{ quote .Values.policy.key }}: {{ quote .Values.policy.text }}
{{- end }}
