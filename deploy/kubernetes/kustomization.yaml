apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - deployment.yaml
  - service.yaml
  - disruption-budget.yaml

labels:
  - pairs:
      app.kubernetes.io/name: streamnb
    includeSelectors: true

# Point this at the image that you built from docker/Dockerfile and pushed.
images:
  - name: streamnb
    newName: registry.example.com/streamnb
    newTag: 0.2.0

# Its name carries a hash of the file, so a change of settings restarts the workers.
configMapGenerator:
  - name: streamnb
    files:
      - streamnb.toml
