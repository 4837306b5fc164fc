# For an agent's own release, when another release runs the central Deployment.
database: {existingSecret: sayso-database, gateKey: pooled-url}
policy: {existingConfigMap: sayso-policy}
central: {enabled: false}
serviceMonitor: {enabled: true}
