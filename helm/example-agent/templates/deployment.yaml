{{- $sayso := .Subcharts.sayso }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {app: {{ .Release.Name }}}
  template:
    metadata:
      labels:
        app: {{ .Release.Name }}
        {{- include "sayso.gate.labels" $sayso | nindent 8 }}
    spec:
      # With a token that may read Secrets or exec, the agent could get the database's URL.
      automountServiceAccountToken: false
      initContainers:
        {{- include "sayso.gate.container" (dict "sayso" $sayso "agent" .Values.agent) | nindent 8 }}
      containers:
        - name: agent
          image: {{ quote .Values.image }}
          env:
            {{- include "sayso.agent.env" $sayso | nindent 12 }}
          volumeMounts:
            {{- include "sayso.agent.volumeMounts" $sayso | nindent 12 }}
          securityContext:
            runAsNonRoot: true
            runAsUser: 1000
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
      volumes:
        {{- include "sayso.gate.volumes" $sayso | nindent 8 }}
