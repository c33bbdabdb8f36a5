apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# Keep the namespace and the names: the admission policy finds the agent by them, in text that
# kustomize does not rewrite. To change either, or a setting, render the chart instead.
resources:
  - memlift.yaml
images:
  # Point this at your registry.
  - name: localhost/memlift
    newName: localhost/memlift
