# Rendered from ../chart with values.yaml. To renew it: npx vitest run chart.test -u
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: "kube-ccm"
  namespace: "kube-system"
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: "kube-ccm"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "kube-ccm"
  namespace: "kube-system"
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: "kube-ccm"
  template:
    metadata:
      labels:
        app.kubernetes.io/name: "kube-ccm"
    spec:
      serviceAccountName: "kube-ccm"
      priorityClassName: "system-cluster-critical"
      hostNetwork: true
      dnsPolicy: Default
      tolerations:
        - effect: NoSchedule
          key: node.cloudprovider.kubernetes.io/uninitialized
          operator: Exists
        - effect: NoSchedule
          key: node-role.kubernetes.io/control-plane
          operator: Exists
        - effect: NoSchedule
          key: node.kubernetes.io/not-ready
          operator: Exists
        - effect: NoSchedule
          key: node.kubernetes.io/network-unavailable
          operator: Exists
        - key: CriticalAddonsOnly
          operator: Exists
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: manager
          image: "rest-cloud-ccm"
          imagePullPolicy: IfNotPresent
          args:
            - "--cluster-name=kubernetes"
            - "--controllers=*"
            - "--leader-elect-resource-name=cloud-controller-manager"
            - "--secure-port=10258"
            - "--logging-format=json"
            - "--cluster-cidr=10.244.0.0/16"
            - "--cloud-url=https://api.example.com"
          env:
            - name: CLOUD_TOKEN
              valueFrom:
                secretKeyRef:
                  key: token
                  name: rest-cloud
          ports:
            - { name: https, containerPort: 10258 }
          livenessProbe:
            failureThreshold: 6
            httpGet:
              path: /livez
              port: https
              scheme: HTTPS
            timeoutSeconds: 5
          readinessProbe:
            httpGet:
              path: /readyz
              port: https
              scheme: HTTPS
            timeoutSeconds: 5
          startupProbe:
            failureThreshold: 120
            httpGet:
              path: /livez
              port: https
              scheme: HTTPS
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 50m
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
