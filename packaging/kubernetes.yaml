# One server, with the image that packaging/Containerfile builds. First:
#   kubectl create secret generic tandem --from-literal=api-key=KEY
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: tandem
spec:
  serviceName: tandem
  selector:
    matchLabels: {app: tandem}
  template:
    metadata:
      labels: {app: tandem}
    spec:
      terminationGracePeriodSeconds: 100 # open requests get 90
      securityContext: {runAsNonRoot: true, fsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: tandem
          image: tandem # as your registry calls it
          args: [HuggingFaceTB/SmolLM3-3B, --json-output]
          env:
            - name: TANDEM_API_KEY
              valueFrom:
                secretKeyRef: {name: tandem, key: api-key}
          ports:
            - {name: http, containerPort: 8080}
          # Threads and the KV cache are sized to these.
          resources:
            limits: {cpu: 4, memory: 8Gi}
          # /live answers while the model downloads and loads.
          livenessProbe:
            httpGet: {path: /live, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /health, port: http}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: tandem
spec:
  selector: {app: tandem}
  ports:
    - {name: http, port: 8080, targetPort: http}
