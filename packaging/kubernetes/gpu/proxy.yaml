# HAProxy, which keeps no state: either pod can route any request.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tensorpost-proxy
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: tensorpost-proxy
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tensorpost-proxy
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 99
        runAsGroup: 99
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: tensorpost-proxy
      containers:
        - name: haproxy
          image: haproxy:2.6
          env:
            - name: NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            - name: REPLICA_DOMAIN
              value: tensorpost-replicas.$(NAMESPACE).svc.cluster.local
          ports:
            - {name: http, containerPort: 8000}
            - {name: status, containerPort: 8404}
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {memory: 1Gi}
          # The delay lets it find the replicas before it gets clients.
          readinessProbe:
            httpGet: {path: /live, port: status}
            initialDelaySeconds: 5
            periodSeconds: 5
          livenessProbe:
            httpGet: {path: /live, port: status}
            timeoutSeconds: 5
          # Nodes go on sending connections for a moment. Then the image's stop signal drains it.
          lifecycle:
            preStop:
              exec: {command: [sleep, "5"]}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: configuration, mountPath: /usr/local/etc/haproxy, readOnly: true}
      volumes:
        - name: configuration
          configMap: {name: tensorpost-proxy}
---
# What clients call: http://tensorpost.tensorpost:8000.
apiVersion: v1
kind: Service
metadata:
  name: tensorpost
spec:
  selector:
    app.kubernetes.io/name: tensorpost-proxy
  ports:
    - {name: http, port: 8000, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tensorpost-proxy
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: tensorpost-proxy
