# Agents call the central Deployment with a certificate and a token, and no one else reaches it.
database: {existingSecret: sayso-database}
identities: {existingSecret: sayso-identities}
policy: {existingConfigMap: sayso-policy}
tls:
  existingSecret: sayso-tls
  clientCa: {existingSecret: agents-ca}
autoscaling: {enabled: true}
networkPolicy:
  enabled: true
  grpcFrom:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: agents}
