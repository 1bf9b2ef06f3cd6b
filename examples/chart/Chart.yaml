apiVersion: v2
name: kube-ccm
description: Runs any cloud-controller-manager that is built on kube-ccm
type: application
version: 0.2.0
