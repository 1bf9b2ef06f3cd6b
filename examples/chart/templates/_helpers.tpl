{{- define "kube-ccm.labels" -}}
app.kubernetes.io/name: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes the root and a suffix for the name. */}}
{{- define "kube-ccm.metadata" -}}
{{- $root := first . -}}
name: {{ print $root.Release.Name (last .) | quote }}
namespace: {{ $root.Release.Namespace | quote }}
{{- end }}

{{- define "kube-ccm.image" -}}
{{- required "image.repository is required: name the image of your manager" .Values.image.repository }}
{{- with .Values.image.tag }}:{{ . }}{{ end }}
{{- end }}

{{/* The files in /etc/kube-ccm/config, as YAML. */}}
{{- define "kube-ccm.files" -}}
{{- with .Values.cloudConfig }}
cloud-config: {{ b64enc . }}
{{- end }}
{{- with .Values.leaderMigration.config }}
{{- $kind := dict "apiVersion" "controllermanager.config.k8s.io/v1" "kind" "LeaderMigrationConfiguration" }}
leader-migration.yaml: {{ merge (deepCopy .) $kind | toYaml | b64enc }}
{{- end }}
{{- end }}

{{/* Not in values.yaml, because `helm upgrade --reuse-values` would leave out what an older chart lacked. */}}
{{- define "kube-ccm.probes" -}}
startupProbe:
  httpGet: { path: /livez, port: https, scheme: HTTPS }
  timeoutSeconds: 5
  periodSeconds: 5
  failureThreshold: 120
livenessProbe:
  httpGet: { path: /livez, port: https, scheme: HTTPS }
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: { path: /readyz, port: https, scheme: HTTPS }
  timeoutSeconds: 5
{{- end }}

{{/*
One replica at a time. On the host's network a Node has room for one replica, and those without a Node count as
unavailable, so they are added. `helm template` sees no Nodes, and gives 1.
*/}}
{{- define "kube-ccm.maxUnavailable" -}}
{{- $nodes := 0 }}
{{- range get (lookup "v1" "Node" "" "") "items" | default list }}
  {{- $labels := .metadata.labels | default dict }}
  {{- $matches := true }}
  {{- range $key, $value := $.Values.nodeSelector }}
    {{- if or (not (hasKey $labels $key)) (ne (get $labels $key) $value) }}{{ $matches = false }}{{ end }}
  {{- end }}
  {{- if $matches }}{{ $nodes = add1 $nodes }}{{ end }}
{{- end }}
{{- if and .Values.hostNetwork $nodes }}{{ sub .Values.replicas $nodes | max 0 | add1 }}{{ else }}1{{ end }}
{{- end }}
