apiVersion: apps/v1
kind: Deployment
metadata:
  name: streamnb
spec:
  # One worker per shard, and a standby. State lives in Kafka, so none of them needs a disk.
  replicas: 2
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: streamnb
  template:
    metadata:
      labels:
        app.kubernetes.io/name: streamnb
    spec:
      automountServiceAccountToken: false
      # Otherwise every Service whose name starts with streamnb would set STREAMNB_* variables.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: streamnb
      containers:
        - name: streamnb
          image: streamnb
          args: [run, --config, /etc/streamnb/streamnb.toml, --listen, "0.0.0.0:9464", --log-format, json]
          envFrom:
            # STREAMNB_KAFKA_SASL_USERNAME and STREAMNB_KAFKA_SASL_PASSWORD
            - secretRef:
                name: streamnb-kafka
                optional: true
          ports:
            - name: metrics
              containerPort: 9464
          startupProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {cpu: "2", memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: config, mountPath: /etc/streamnb, readOnly: true}
            - {name: tls, mountPath: /etc/streamnb-tls, readOnly: true}
            - {name: spill, mountPath: /spill}
      volumes:
        - name: config
          configMap:
            name: streamnb
        # A private certificate authority, or a client certificate.
        - name: tls
          secret:
            secretName: streamnb-kafka-tls
            optional: true
            defaultMode: 0440
        # A working copy of the rows that wait for a label. Allow twice --spill-limit for each shard.
        - name: spill
          emptyDir: {sizeLimit: 16Gi}
