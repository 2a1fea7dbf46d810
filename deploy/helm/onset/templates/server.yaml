{{- $name := include "onset.name" . }}
{{- $server := list . "server" }}
{{- $cluster := .Values.cluster -}}
apiVersion: apps/v1
kind: {{ ternary "Deployment" "StatefulSet" $cluster.enabled }}
metadata:
  name: {{ $name }}
  labels: {{- include "onset.selector" $server | nindent 4 }}
spec:
  {{- if $cluster.enabled }}
  replicas: {{ $cluster.replicas }}
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  {{- else }}
  replicas: 1
  serviceName: {{ $name }}
  {{- include "onset.claim" .Values.storage | nindent 2 }}
  {{- end }}
  selector:
    matchLabels: {{- include "onset.selector" $server | nindent 6 }}
  template:
    metadata:
      labels: {{- include "onset.selector" $server | nindent 8 }}
      annotations:
        checksum/config: {{ list (include "onset.config" .) .Values.networks | toJson | sha256sum | quote }}
    spec:
      {{- include "onset.pod" . | nindent 6 }}
      {{- include "onset.spread" $server | nindent 6 }}
      containers:
        - name: onset
          image: {{ printf "%s:%v" (required "set image.repository to where you pushed the image" .Values.image.repository) (.Values.image.tag | default .Chart.AppVersion) | quote }}
          args:
            - serve
            - --config=/etc/onset/onset.toml
            {{- range keys .Values.networks | sortAlpha }}
            - {{ printf "--network=/etc/onset-networks/%s" . | quote }}
            {{- end }}
          env:
            - { name: ONSET_LOG_FORMAT, value: json }
            - name: ONSET_TOKEN
              valueFrom:
                secretKeyRef: { name: {{ include "onset.secret" . }}, key: admin-token }
            {{- if $cluster.enabled }}
            - name: ONSET_INSTANCE
              valueFrom:
                fieldRef: { fieldPath: metadata.name }
            - name: ONSET_NATS
              value: {{ $cluster.nats.url | default (include "onset.natsServers" (list . "nats://%s:4222")) | quote }}
            {{- if not $cluster.nats.url }}
            - { name: ONSET_NATS_MAX_BYTES, value: {{ include "onset.natsBytes" . | quote }} }
            - { name: ONSET_NATS_USER, value: onset }
            - name: ONSET_NATS_PASSWORD
              valueFrom:
                secretKeyRef: { name: {{ include "onset.secret" . }}, key: nats-password }
            {{- end }}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - { name: http, containerPort: 7420 }
          # A large store is verified before the server listens, and liveness is not asked until then.
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 900
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 2
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          {{- include "onset.confined" . | nindent 10 }}
          volumeMounts:
            - { name: config, mountPath: /etc/onset, readOnly: true }
            - { name: networks, mountPath: /etc/onset-networks, readOnly: true }
            - { name: tmp, mountPath: /tmp }
            {{- if not $cluster.enabled }}
            - { name: data, mountPath: /var/lib/onset }
            {{- end }}
      volumes:
        - name: config
          projected:
            defaultMode: 0440
            sources:
              - secret: { name: {{ $name }}-config }
              {{- range prepend .Values.extraSecrets (include "onset.secret" .) }}
              - secret: { name: {{ quote . }} }
              {{- end }}
        - name: networks
          configMap: { name: {{ $name }}-networks }
        - name: tmp
          emptyDir: {}
{{- if $cluster.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "onset.selector" $server | nindent 6 }}
{{- end }}
