apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kube-system
resources:
  - rbac.yaml
  - deployment.yaml
images:
  # Point this at your own image.
  - name: rest-cloud-ccm
    newTag: 1.0.0
