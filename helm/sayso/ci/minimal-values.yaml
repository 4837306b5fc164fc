# The least that installs: agents call the central Deployment with tokens.
database: {existingSecret: sayso-database}
identities: {existingSecret: sayso-identities}
policy: {existingConfigMap: sayso-policy}
