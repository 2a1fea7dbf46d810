{{- $name := include "onset.name" . -}}
# A Secret, because a webhook's URL often is one.
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}-config
  labels: {{- include "onset.selector" (list . "server") | nindent 4 }}
stringData:
  onset.toml: {{ include "onset.config" . | toJson }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-networks
  labels: {{- include "onset.selector" (list . "server") | nindent 4 }}
data: {{ toJson .Values.networks }}
{{- if not .Values.existingSecret }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "onset.selector" (list . "server") | nindent 4 }}
data:
  {{- range list "admin-token" "ingest-token" "read-token" "nats-password" }}
  {{ . }}: {{ get $kept . | default (randAlphaNum 40 | b64enc) | quote }}
  {{- end }}
{{- end }}
