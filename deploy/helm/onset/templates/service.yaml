{{- $server := list . "server" -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "onset.name" . }}
  labels: {{- include "onset.selector" $server | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "onset.selector" $server | nindent 4 }}
  ports:
    - { name: http, port: {{ .Values.service.port }}, targetPort: http }
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "onset.name" . }}
  labels: {{ toJson .Values.serviceMonitor.labels }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "onset.selector" $server | nindent 6 }}
  endpoints:
    - port: http
      authorization:
        credentials: { name: {{ include "onset.secret" . }}, key: read-token }
{{- end }}
