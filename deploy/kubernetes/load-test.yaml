# Four pods hold 25,000 viewers each for five minutes, and the Job fails if any of them finds a fault.
# Name your image below. Each pod's log ends with its report.
apiVersion: batch/v1
kind: Job
metadata:
  name: grandstand-load
  labels: { app.kubernetes.io/name: grandstand-load }
spec:
  completions: 4
  parallelism: 4
  backoffLimit: 0
  activeDeadlineSeconds: 900
  ttlSecondsAfterFinished: 86400
  template:
    metadata:
      labels: { app.kubernetes.io/name: grandstand-load }
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
        # Each viewer takes a port.
        sysctls:
          - { name: net.ipv4.ip_local_port_range, value: "10000 65535" }
      # Away from the gateways, whose cores it would take.
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector: { matchLabels: { app.kubernetes.io/name: grandstand } }
      containers:
        - name: load
          image: grandstand:0.1.0
          command: [grandstand-load, run, "ws://grandstand/v2/boards/load/test/current"]
          args:
            [
              --viewers=25000,
              --ramp=30s,
              --duration=5m,
              --max-latency=1s,
              "--redis=$(GRANDSTAND_REDIS)",
              --zset=load-test,
            ]
          env:
            - name: GRANDSTAND_REDIS
              valueFrom: { secretKeyRef: { name: grandstand, key: GRANDSTAND_REDIS } }
          resources:
            requests: { cpu: "1", memory: 1Gi }
            limits: { memory: 1Gi }
          securityContext:
            { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: [ALL] } }
