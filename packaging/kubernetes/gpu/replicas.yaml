# A StatefulSet, for its names alone: a pod's name is the replica's, and HAProxy routes by it.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: tensorpost
spec:
  # The autoscaler owns `replicas`. Given here, it would be reset by each apply.
  serviceName: tensorpost-replicas
  podManagementPolicy: Parallel
  # HAProxy finds a new pod through DNS, whose answers are cached for up to 30 seconds. A rollout
  # waits that long before it stops the next one.
  minReadySeconds: 40
  selector:
    matchLabels:
      app.kubernetes.io/name: tensorpost
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tensorpost
    spec:
      automountServiceAccountToken: false
      # Else the Services would set TENSORPOST_* variables, and those are the server's settings.
      enableServiceLinks: false
      # The drain delay, 25 seconds for requests in flight, and time to close.
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: tensorpost
      containers:
        - name: server
          image: tensorpost:0.1.0
          env:
            # A replica that has lost its GPU must fail, not carry on with the CPU.
            - {name: TENSORPOST_DEVICES, value: "cuda:0"}
            - {name: TENSORPOST_API_KEYS, value: /etc/tensorpost/keys}
            - {name: TENSORPOST_DRAIN_DELAY, value: "5"}
            - {name: TENSORPOST_LOG_FORMAT, value: json}
          ports:
            - {name: http, containerPort: 8000}
          resources:
            requests: {cpu: "4", memory: 32Gi}
            limits: {memory: 32Gi, nvidia.com/gpu: 1}
          startupProbe:
            httpGet: {path: /v2/health/ready, port: http}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /v2/health/ready, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          # The server exits by itself when its GPU fails. This catches one that hangs.
          livenessProbe:
            httpGet: {path: /v2/health/live, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: keys, mountPath: /etc/tensorpost, readOnly: true}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: tensorpost-data}
        - name: keys
          secret: {secretName: tensorpost-keys, defaultMode: 0440}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: tensorpost-data
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 200Gi}
---
# Gives each pod its name in DNS.
apiVersion: v1
kind: Service
metadata:
  name: tensorpost-replicas
spec:
  clusterIP: None
  # A draining replica keeps its name, so that its jobs can be reached. HAProxy checks readiness.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: tensorpost
  ports:
    - {name: http, port: 8000, targetPort: http}
