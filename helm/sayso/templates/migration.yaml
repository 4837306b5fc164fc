{{- if .Values.migration.existingSecret }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "sayso.name" . }}-migrate
  labels:
    {{- include "sayso.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 2
  template:
    metadata:
      labels:
        {{- include "sayso.labels" . | nindent 8 }}
        app.kubernetes.io/component: migration
    spec:
      restartPolicy: Never
      {{- include "sayso.pod" . | nindent 6 }}
      containers:
        - name: migrate
          {{- include "sayso.container" . | nindent 10 }}
          args:
            - migrate
            {{- include "sayso.flag" (list "grant" .Values.migration.grant) | nindent 12 }}
          env:
            {{- include "sayso.database.env" (list . .Values.migration.existingSecret .Values.migration.key) | nindent 12 }}
          resources:
            {{- toYaml .Values.central.resources | nindent 12 }}
      {{- with include "sayso.files.database" . }}
          volumeMounts:
            {{- include "sayso.mounts" . | trim | nindent 12 }}
      volumes:
        {{- include "sayso.volumes" . | trim | nindent 8 }}
      {{- end }}
{{- end }}
