apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - rbac.yaml
  - deployment.yaml
images:
  # Point this at your own image.
  - name: rest-cloud-ccm
    newTag: 1.0.0
replicas:
  # Make it 1 if only one Node can run the manager. With more replicas than Nodes, a rollout cannot start.
  - name: kube-ccm
    count: 2
