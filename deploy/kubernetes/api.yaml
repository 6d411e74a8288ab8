# Takes results and rulings. Leave it out of kustomization.yaml if every board has a zset.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: grandstand-api
spec:
  replicas: 2
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  minReadySeconds: 5
  selector:
    matchLabels: &apis { app.kubernetes.io/name: grandstand, app.kubernetes.io/component: api }
  template:
    metadata:
      labels: { app.kubernetes.io/name: grandstand, app.kubernetes.io/component: api }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "8081" }
    spec:
      automountServiceAccountToken: false
      # A Service named grandstand would otherwise set variables that start with GRANDSTAND_.
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, seccompProfile: { type: RuntimeDefault } }
      volumes:
        - { name: settings, configMap: { name: grandstand } }
      terminationGracePeriodSeconds: 30
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: { matchLabels: *apis }
      containers:
        - name: api
          image: grandstand
          args: [serve, --roles=api, --config=/etc/grandstand/grandstand.toml, "--admin-listen=0.0.0.0:8081"]
          envFrom:
            - secretRef: { name: grandstand }
            - secretRef: { name: grandstand-api }
          volumeMounts:
            - { name: settings, mountPath: /etc/grandstand, readOnly: true }
          securityContext:
            { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: [ALL] } }
          ports:
            - { name: http, containerPort: 8080 }
            - { name: admin, containerPort: 8081 }
          resources:
            requests: { cpu: "1", memory: 256Mi }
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
  name: grandstand-api
spec:
  minAvailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: grandstand, app.kubernetes.io/component: api }
---
# For game servers in the cluster. Others need a load balancer or an Ingress in front of it.
apiVersion: v1
kind: Service
metadata:
  name: grandstand-api
spec:
  selector: { app.kubernetes.io/name: grandstand, app.kubernetes.io/component: api }
  ports:
    - { name: http, port: 80, targetPort: http }
