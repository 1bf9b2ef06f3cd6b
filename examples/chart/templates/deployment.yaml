{{- $files := include "kube-ccm.files" . }}
{{- $secrets := dict }}
{{- if $files }}{{ $_ := set $secrets "config" (print .Release.Name "-config") }}{{ end }}
{{- with .Values.existingSecret }}{{ $_ := set $secrets "secret" . }}{{ end }}
{{- $annotations := deepCopy .Values.podAnnotations }}
{{- /* The manager reads these files only at its start, so a change must roll the pods. */}}
{{- if $files }}{{ $_ := set $annotations "checksum/config" (sha256sum $files) }}{{ end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "kube-ccm.metadata" (list . "") | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: {{ .Values.maxUnavailable | default (include "kube-ccm.maxUnavailable" .) }}
  selector:
    matchLabels:
      {{- include "kube-ccm.labels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "kube-ccm.labels" . | nindent 8 }}
      {{- with $annotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ quote .Release.Name }}
      priorityClassName: {{ quote .Values.priorityClassName }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: Default
      {{- end }}
      {{- range $field := list "tolerations" "nodeSelector" "affinity" }}
      {{- with get $.Values $field }}
      {{ $field }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: manager
          image: {{ include "kube-ccm.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            {{- include "kube-ccm.args" . | nindent 12 }}
          {{- with .Values.env }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- with .Values.existingSecret }}
          envFrom:
            - secretRef: { name: {{ quote . }} }
          {{- end }}
          ports:
            - { name: https, containerPort: {{ .Values.port }} }
          {{- range $name, $defaults := include "kube-ccm.probes" . | fromYaml }}
          {{ $name }}:
            {{- get $.Values $name | default dict | mergeOverwrite $defaults | toYaml | nindent 12 }}
          {{- end }}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
      {{- with $secrets }}
          volumeMounts:
            {{- range $volume, $_ := . }}
            - { name: {{ $volume }}, mountPath: /etc/kube-ccm/{{ $volume }}, readOnly: true }
            {{- end }}
      volumes:
        {{- range $volume, $secret := . }}
        - { name: {{ $volume }}, secret: { secretName: {{ quote $secret }} } }
        {{- end }}
      {{- end }}
{{- if .Values.disruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "kube-ccm.metadata" (list . "") | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "kube-ccm.labels" . | nindent 6 }}
{{- end }}
