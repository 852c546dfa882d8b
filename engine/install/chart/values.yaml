# What is left empty here stays as `finlua manifests --helm` was told. Running that again keeps this file.

image: ""
imagePullSecrets: []

# Of each shard. One works, and the others stand by.
replicas: 2

serviceAccount:
  # Such as eks.amazonaws.com/role-arn, for a cloud's identity.
  annotations: {}

podLabels: {}
podAnnotations: {}

# Merged into the defaults, whose memory limit follows from the scripts.
resources: {}

nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: []
priorityClassName: ""

env: []
envFrom: []

# finlua.config, as with --set.
settings: {}

# The same from Secrets that exist in the release's namespace, as with --set-file:
#   token: { name: dns-credentials, key: token }
secrets: {}

# More options for `finlua run`.
extraArgs: []

# Also serve the scripts of matching ConfigMaps in the release's namespace. Whoever may write
# ConfigMaps there acts as the engine. The default selector is finlua/scripts-for=NAME.
scriptsFrom:
  enabled: true
  selector: ""

podDisruptionBudget:
  enabled: true

# These need the Prometheus Operator. The labels are those that your Prometheus selects by.
monitoring:
  serviceMonitor: false
  alertRules: false
  labels: {}

# Before the release is deleted, run `finlua uninstall`: pending deletions finish, and the keys
# are taken off live objects. Keep the timeout, in seconds, below Helm's own.
uninstall:
  enabled: true
  timeout: 240
