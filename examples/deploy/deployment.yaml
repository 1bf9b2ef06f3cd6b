apiVersion: apps/v1
kind: Deployment
metadata:
  name: kube-ccm
spec:
  replicas: 2
  # Replicas share the host's port, so an old one must go before a new one can start there.
  strategy:
    rollingUpdate: { maxSurge: 0, maxUnavailable: 1 }
  selector:
    matchLabels: { app.kubernetes.io/name: kube-ccm }
  template:
    metadata:
      labels: { app.kubernetes.io/name: kube-ccm }
    spec:
      serviceAccountName: kube-ccm
      priorityClassName: system-cluster-critical
      # At bootstrap there is no pod network or cluster DNS yet, and every node is tainted.
      hostNetwork: true
      dnsPolicy: Default
      tolerations:
        - { key: node.cloudprovider.kubernetes.io/uninitialized, operator: Exists, effect: NoSchedule }
        - { key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule }
        - { key: node.kubernetes.io/not-ready, operator: Exists, effect: NoSchedule }
        - { key: CriticalAddonsOnly, operator: Exists }
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: manager
          image: rest-cloud-ccm
          args:
            - --cluster-name=kubernetes
            - --logging-format=json
            - --cloud-url=https://api.example.com
          env:
            - name: CLOUD_TOKEN
              valueFrom:
                secretKeyRef: { name: rest-cloud, key: token }
          ports:
            - { name: https, containerPort: 10258 }
          livenessProbe:
            httpGet: { path: /livez, port: https, scheme: HTTPS }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: https, scheme: HTTPS }
            timeoutSeconds: 5
          resources:
            requests: { cpu: 50m, memory: 256Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
