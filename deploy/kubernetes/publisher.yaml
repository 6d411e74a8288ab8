apiVersion: apps/v1
kind: Deployment
metadata:
  name: grandstand-publisher
spec:
  replicas: 2
  # One at a time, and in place, so that two nodes are enough.
  strategy:
    rollingUpdate: { maxSurge: 0, maxUnavailable: 1 }
  minReadySeconds: 5
  selector:
    matchLabels: &publishers { app.kubernetes.io/name: grandstand, app.kubernetes.io/component: publisher }
  template:
    metadata:
      labels: { app.kubernetes.io/name: grandstand, app.kubernetes.io/component: publisher }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "8081" }
    spec:
      automountServiceAccountToken: false
      # A Service named grandstand would otherwise set variables that start with GRANDSTAND_.
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, seccompProfile: { type: RuntimeDefault } }
      volumes:
        - { name: settings, configMap: { name: grandstand } }
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector: { matchLabels: *publishers }
      containers:
        - name: publisher
          image: grandstand
          args: [serve, --roles=publisher, --config=/etc/grandstand/grandstand.toml, "--admin-listen=0.0.0.0:8081"]
          envFrom:
            - secretRef: { name: grandstand }
            - secretRef: { name: grandstand-publisher }
          volumeMounts:
            - { name: settings, mountPath: /etc/grandstand, readOnly: true }
          securityContext:
            { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: [ALL] } }
          ports:
            - { name: admin, containerPort: 8081 }
          resources:
            requests: { cpu: 250m, memory: 128Mi }
            limits: { memory: 1Gi }
          readinessProbe:
            httpGet: { path: /readyz, port: admin }
            periodSeconds: 2
          livenessProbe:
            httpGet: { path: /healthz, port: admin }
            timeoutSeconds: 5
            failureThreshold: 6
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: grandstand-publisher
spec:
  minAvailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: grandstand, app.kubernetes.io/component: publisher }
