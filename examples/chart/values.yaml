# Every object is named after the release. docs/deploying.md explains the choices.

image:
  # Required. Its entry point is the manager.
  repository: ''
  # Leave it empty if the repository already ends in a tag or a digest.
  tag: ''
  pullPolicy: IfNotPresent
  # The names of Secrets.
  pullSecrets: []

clusterName: kubernetes

# The role has only the rights of the controllers that are on.
controllers:
  service: true
  cloudNode: true
  cloudNodeLifecycle: true
  # Needs clusterCIDR.
  route: false
  # More entries for --controllers, such as `tagging`. Their rights go into rbac.extraRules.
  extra: []

# The range that pod addresses come from. For dual-stack, give both with a comma between them.
clusterCIDR: ''

# Turn it on if the provider can send traffic straight to pods, as the AWS one can.
podTargets: false

# Each controller then writes as its own service account in kube-system.
useServiceAccountCredentials: false

# The Lease in kube-system. A manager that runs beside the cluster's own needs another name.
leaseName: cloud-controller-manager

leaderMigration:
  enabled: false
  # A LeaderMigrationConfiguration to use in place of the default one: leaderName and controllerLeaders.
  config: {}

# More flags.
args: []
# More environment variables, as in a container.
env: []

# A Secret that you have made. Its keys become environment variables, and files in /etc/kube-ccm/secret.
existingSecret: ''

# The text of the file for --cloud-config. It is stored in a Secret.
cloudConfig: ''

serviceAccount:
  annotations: {}

rbac:
  # For controllers of your own, and for what a provider reads from the cluster.
  extraRules: []
  # More Leases in kube-system that the manager may hold.
  extraLeases: []

replicas: 2
# For a rollout. Left empty, one running replica is replaced at a time.
maxUnavailable: ''

# Fields to change in each probe, as in `{ failureThreshold: 10 }`.
# A start may take ten minutes. After it, a minute without an answer restarts the manager.
startupProbe: {}
livenessProbe: {}
readinessProbe: {}

disruptionBudget:
  enabled: true

# A new cluster has no pod network or cluster DNS yet.
hostNetwork: true
# For probes and metrics.
port: 10258

# Every Node of a new cluster has some of these taints, and the manager must run to take them off.
tolerations:
  - { key: node.cloudprovider.kubernetes.io/uninitialized, operator: Exists, effect: NoSchedule }
  - { key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule }
  - { key: node.kubernetes.io/not-ready, operator: Exists, effect: NoSchedule }
  - { key: node.kubernetes.io/network-unavailable, operator: Exists, effect: NoSchedule }
  - { key: CriticalAddonsOnly, operator: Exists }
nodeSelector: {}
affinity: {}
priorityClassName: system-cluster-critical
podAnnotations: {}

resources:
  requests: { cpu: 50m, memory: 256Mi }

monitoring:
  # A PodMonitor for the Prometheus Operator, with a token that may only read /metrics.
  podMonitor: false
  # For a PrometheusRule: --set-file monitoring.alerts=examples/monitoring/alerts.yaml
  alerts: ''
  # For a ConfigMap that Grafana's sidecar finds: --set-file monitoring.dashboard=examples/monitoring/dashboard.json
  dashboard: ''
  # For all three. Give the labels that your Prometheus selects.
  labels: {}
