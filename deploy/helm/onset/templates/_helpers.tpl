{{/* Short enough to leave room for the suffixes here and for those that a StatefulSet adds. */}}
{{- define "onset.name" -}}
{{- ternary .Release.Name (printf "%s-onset" .Release.Name) (contains "onset" .Release.Name) | trunc 45 | trimSuffix "-" }}
{{- end }}

{{- define "onset.secret" -}}
{{- .Values.existingSecret | default (include "onset.name" .) }}
{{- end }}

{{/* These take a list: the root, and the component. */}}
{{- define "onset.selector" -}}
app.kubernetes.io/name: onset
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "onset.spread" -}}
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: kubernetes.io/hostname
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {{- include "onset.selector" . | nindent 8 }}
{{- end }}

{{- define "onset.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: { type: RuntimeDefault }
imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
nodeSelector: {{ toJson .Values.nodeSelector }}
tolerations: {{ toJson .Values.tolerations }}
{{- end }}

{{- define "onset.confined" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
{{- end }}

{{/* Takes a `storage` value. */}}
{{- define "onset.claim" -}}
volumeClaimTemplates:
  - metadata: { name: data }
    spec:
      accessModes: [ReadWriteOnce]
      {{- with .className }}
      storageClassName: {{ quote . }}
      {{- end }}
      resources:
        requests: { storage: {{ quote .size }} }
{{- end }}

{{/* Nine tenths of a NATS server's volume. The rest is for the file system and for NATS's consensus logs. */}}
{{- define "onset.natsBytes" -}}
{{- $size := toString .Values.cluster.nats.storage.size }}
{{- $number := regexFind "^[0-9.]+" $size }}
{{- $units := dict "M" 1e6 "G" 1e9 "T" 1e12 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 }}
{{- $unit := get $units (trimPrefix $number $size) | required "cluster.nats.storage.size must be like 10Gi" }}
{{- mulf $number $unit 0.9 | int64 }}
{{- end }}

{{- define "onset.config" -}}
{{- $service := printf "http://%s.%s.svc:%v" (include "onset.name" .) .Release.Namespace .Values.service.port -}}
public_url = {{ .Values.publicUrl | default $service | quote }}

{{ .Values.config }}

[[tokens]]
token_file = "ingest-token"
scope = "ingest"

[[tokens]]
token_file = "read-token"
scope = "read"
{{- end }}

{{/* The chart's own NATS servers. Takes a list: the root, and a format for one server's host. */}}
{{- define "onset.natsServers" -}}
{{- $nats := printf "%s-nats" (include "onset.name" (first .)) }}
{{- $servers := list }}
{{- range $index := until 3 }}
{{- $servers = append $servers (printf (last $) (printf "%s-%d.%s" $nats $index $nats)) }}
{{- end }}
{{- join "," $servers }}
{{- end }}
