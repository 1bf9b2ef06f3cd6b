apiVersion: v1
kind: ServiceAccount
metadata:
  name: kube-ccm
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kube-ccm
rules:
  - apiGroups: ['']
    resources: [services, nodes]
    verbs: [list, watch]
  - apiGroups: ['']
    resources: [services/status]
    verbs: [patch]
  - apiGroups: ['']
    resources: [events]
    verbs: [create, patch]
  # These two guard /metrics.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  # A provider with pod targets, such as the AWS one, also needs:
  # - apiGroups: [discovery.k8s.io]
  #   resources: [endpointslices]
  #   verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kube-ccm
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kube-ccm }
subjects:
  - { kind: ServiceAccount, name: kube-ccm, namespace: kube-system }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kube-ccm
rules:
  # RBAC cannot limit a create by name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [cloud-controller-manager, cloud-provider-extraction-migration]
    verbs: [get, update, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kube-ccm
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: kube-ccm }
subjects:
  - { kind: ServiceAccount, name: kube-ccm, namespace: kube-system }
---
# Bind this to your Prometheus.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kube-ccm-metrics-reader
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
