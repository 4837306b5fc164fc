# The centre of a fleet whose agents each have a gate in their pod.
image:
  repository: registry.example.com/sayso
  pullSecrets: [registry]
database:
  existingSecret: sayso-database
  ca: {existingSecret: postgres-ca}
migration: {existingSecret: sayso-database-owner, grant: sayso}
identities: {existingSecret: sayso-identities}
policy: {existingConfigMap: sayso-policy}

oidc:
  existingSecret: sayso-oidc
  config:
    issuer: https://login.example.com
    client_id: sayso
    reviewers: [support, finance]
    admins: [platform]
notify:
  existingSecret: sayso-notify
  receivers:
    - {name: finance, slack: {file: finance-slack-url}, groups: [finance]}
audit: {existingSecret: sayso-audit}
retention: 400d

traceUrl: https://traces.example.com/trace/{trace_id}
env:
  - {name: OTEL_EXPORTER_OTLP_ENDPOINT, value: "http://collector.monitoring:4317"}
  - {name: OTEL_METRICS_EXPORTER, value: none}

central:
  serveGate: false
  nodeSelector: {kubernetes.io/os: linux}
ingress: {enabled: true, className: traefik, host: sayso.example.com, tlsSecret: sayso-inbox-tls}
networkPolicy:
  enabled: true
  inboxFrom:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: ingress}
  metricsFrom:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}
  egress:
    - ports: [{port: 5432}, {port: 4317}, {port: 443}]

serviceMonitor: {enabled: true}
prometheusRule: {enabled: true}
dashboard: {enabled: true}
