# docs/deploying.md has the steps. The Secrets, Redis and PostgreSQL are yours to provide.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - api.yaml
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
