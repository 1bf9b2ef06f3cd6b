{{- $on := .Values.controllers }}
{{- $name := quote .Release.Name }}
{{- $subject := printf "{ kind: ServiceAccount, name: %s, namespace: %s }" $name (quote .Release.Namespace) }}
{{- $accounts := list }}
{{- if $on.service }}{{ $accounts = append $accounts "service-controller" }}{{ end }}
{{- if or $on.cloudNode $on.cloudNodeLifecycle }}{{ $accounts = append $accounts "node-controller" }}{{ end }}
{{- if $on.route }}{{ $accounts = append $accounts "route-controller" }}{{ end }}
{{- $leases := prepend .Values.rbac.extraLeases .Values.leaseName }}
{{- if .Values.leaderMigration.enabled }}
{{- $leases = append $leases (.Values.leaderMigration.config.leaderName | default "cloud-provider-extraction-migration") }}
{{- end -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "kube-ccm.metadata" (list . "") | nindent 2 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
rules:
  # To guard /metrics.
  - { apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create] }
  - { apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create] }
  {{- if $accounts }}
  # To follow the cluster.
  - { apiGroups: [''], resources: [nodes], verbs: [list, watch] }
  {{- end }}
  {{- if $on.service }}
  - { apiGroups: [''], resources: [services], verbs: [list, watch] }
  {{- if .Values.podTargets }}
  - { apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch] }
  {{- end }}
  {{- end }}
  {{- if and $accounts (not .Values.useServiceAccountCredentials) }}
  # Every controller.
  - { apiGroups: [''], resources: [events], verbs: [create, patch] }
  {{- if $on.service }}
  # The service controller.
  - { apiGroups: [''], resources: [services/status], verbs: [patch] }
  {{- end }}
  {{- if $on.cloudNode }}
  # The cloud-node controller.
  - { apiGroups: [''], resources: [nodes], verbs: [get, patch] }
  - { apiGroups: [''], resources: [nodes/status], verbs: [patch] }
  {{- end }}
  {{- if $on.cloudNodeLifecycle }}
  # The cloud-node-lifecycle controller.
  - { apiGroups: [''], resources: [nodes], verbs: [get, patch, delete] }
  {{- end }}
  {{- if $on.route }}
  # The route controller.
  - { apiGroups: [''], resources: [nodes/status], verbs: [patch] }
  {{- end }}
  {{- end }}
  {{- with .Values.rbac.extraRules }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }} }
subjects:
  - {{ $subject }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: kube-system
rules:
  # RBAC cannot limit a create by name.
  - { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create] }
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: {{ uniq $leases | toJson }}
    verbs: [get, update, watch]
  {{- if and $accounts .Values.useServiceAccountCredentials }}
  # Kubernetes itself gives these accounts their rights.
  - { apiGroups: [''], resources: [serviceaccounts], verbs: [create] }
  - apiGroups: ['']
    resources: [serviceaccounts/token]
    resourceNames: {{ toJson $accounts }}
    verbs: [create]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: kube-system
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }} }
subjects:
  - {{ $subject }}
{{- if $on.cloudNodeLifecycle }}
---
# The cloud-node-lifecycle controller keeps a Node whose kubelet renews its Lease.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ .Release.Name }}-node-leases
  namespace: kube-node-lease
rules:
  - { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ .Release.Name }}-node-leases
  namespace: kube-node-lease
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ .Release.Name }}-node-leases }
subjects:
  - {{ $subject }}
{{- end }}
---
# For whoever scrapes the metrics.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-metrics-reader
rules:
  - { nonResourceURLs: [/metrics], verbs: [get] }
