# docs/deploying.md has the steps. The Secret `grandstand` and a Redis are yours to provide.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - gateway.yaml
  - publisher.yaml
images:
  # Where you pushed the image.
  - name: grandstand
    newName: grandstand
    newTag: "0.1.0"
configMapGenerator:
  - name: grandstand
    files:
      - grandstand.toml
