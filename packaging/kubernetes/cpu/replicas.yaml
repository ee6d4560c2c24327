apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: tensorpost
  namespace: tensorpost
spec:
  template:
    spec:
      tolerations: null
      containers:
        - name: server
          image: tensorpost:0.1.0-cpu
          env:
            - {name: TENSORPOST_DEVICES, value: cpu}
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits:
              memory: 4Gi
              nvidia.com/gpu: null
