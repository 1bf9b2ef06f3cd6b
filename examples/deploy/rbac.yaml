# Rendered from ../chart with values.yaml. To renew it: npx vitest run chart.test -u
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "kube-ccm"
  namespace: "kube-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "kube-ccm"
rules:
  # To guard /metrics.
  - { apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create] }
  - { apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create] }
  # To follow the cluster.
  - { apiGroups: [''], resources: [nodes], verbs: [list, watch] }
  - { apiGroups: [''], resources: [services], verbs: [list, watch] }
  # Every controller.
  - { apiGroups: [''], resources: [events], verbs: [create, patch] }
  # The service controller.
  - { apiGroups: [''], resources: [services/status], verbs: [patch] }
  # The cloud-node controller.
  - { apiGroups: [''], resources: [nodes], verbs: [get, patch] }
  - { apiGroups: [''], resources: [nodes/status], verbs: [patch] }
  # The cloud-node-lifecycle controller.
  - { apiGroups: [''], resources: [nodes], verbs: [get, patch, delete] }
  # The route controller.
  - { apiGroups: [''], resources: [nodes/status], verbs: [patch] }
---
# For whoever scrapes the metrics.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kube-ccm-metrics-reader
rules:
  - { nonResourceURLs: [/metrics], verbs: [get] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "kube-ccm"
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "kube-ccm" }
subjects:
  - { kind: ServiceAccount, name: "kube-ccm", namespace: "kube-system" }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "kube-ccm"
  namespace: kube-system
rules:
  # RBAC cannot limit a create by name.
  - { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create] }
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: ["cloud-controller-manager","cloud-provider-extraction-migration"]
    verbs: [get, update, watch]
---
# The cloud-node-lifecycle controller keeps a Node whose kubelet renews its Lease.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kube-ccm-node-leases
  namespace: kube-node-lease
rules:
  - { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "kube-ccm"
  namespace: kube-system
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: "kube-ccm" }
subjects:
  - { kind: ServiceAccount, name: "kube-ccm", namespace: "kube-system" }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kube-ccm-node-leases
  namespace: kube-node-lease
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: kube-ccm-node-leases }
subjects:
  - { kind: ServiceAccount, name: "kube-ccm", namespace: "kube-system" }
