{{- if and .Values.cluster.enabled (not .Values.cluster.nats.url) }}
{{- $name := printf "%s-nats" (include "onset.name" .) }}
{{- $nats := list . "nats" -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels: {{- include "onset.selector" $nats | nindent 4 }}
data:
  onset.conf: | {{- .Files.Get "nats.conf" | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "onset.selector" $nats | nindent 4 }}
spec:
  clusterIP: None
  # The servers must find each other before any can be ready.
  publishNotReadyAddresses: true
  selector: {{- include "onset.selector" $nats | nindent 4 }}
  ports:
    - { name: client, port: 4222 }
    - { name: cluster, port: 6222 }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- include "onset.selector" $nats | nindent 4 }}
spec:
  replicas: 3
  serviceName: {{ $name }}
  podManagementPolicy: Parallel
  {{- include "onset.claim" .Values.cluster.nats.storage | nindent 2 }}
  selector:
    matchLabels: {{- include "onset.selector" $nats | nindent 6 }}
  template:
    metadata:
      labels: {{- include "onset.selector" $nats | nindent 8 }}
      annotations:
        checksum/config: {{ .Files.Get "nats.conf" | sha256sum | quote }}
    spec:
      {{- include "onset.pod" . | nindent 6 }}
      {{- include "onset.spread" $nats | nindent 6 }}
      containers:
        - name: nats
          image: {{ quote .Values.cluster.nats.image }}
          args: [--config, /etc/nats/onset.conf, --http_port, "8222"]
          env:
            - name: POD
              valueFrom:
                fieldRef: { fieldPath: metadata.name }
            - name: PASSWORD
              valueFrom:
                secretKeyRef: { name: {{ include "onset.secret" . }}, key: nats-password }
            # NATS reads a variable as config, so text needs quotes of its own.
            - { name: NATS_NAME, value: '"$(POD)"' }
            - { name: NATS_PASSWORD, value: '"$(PASSWORD)"' }
            - { name: NATS_MAX_BYTES, value: {{ include "onset.natsBytes" . | quote }} }
            - name: NATS_ROUTES
              value: '[{{ include "onset.natsServers" (list . "\"nats://onset:$(PASSWORD)@%s:6222\"") }}]'
          livenessProbe:
            httpGet: { path: "/healthz?js-enabled-only=true", port: 8222 }
            initialDelaySeconds: 60
            timeoutSeconds: 5
          # It has caught up with its streams, so the next one may be restarted.
          readinessProbe:
            httpGet: { path: /healthz, port: 8222 }
            timeoutSeconds: 5
          resources: {{ toJson .Values.cluster.nats.resources }}
          {{- include "onset.confined" . | nindent 10 }}
          volumeMounts:
            - { name: config, mountPath: /etc/nats, readOnly: true }
            - { name: data, mountPath: /data }
      volumes:
        - name: config
          configMap: { name: {{ $name }} }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "onset.selector" $nats | nindent 6 }}
{{- end }}
