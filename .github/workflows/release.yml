name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  publish:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@v4
      - name: Check that the tag is the project's version
        run: |
          version=$(python3 -c "import tomllib; print(tomllib.load(open('pyproject.toml', 'rb'))['project']['version'])")
          if [ "$GITHUB_REF_NAME" != "v$version" ]; then
            echo "The tag is $GITHUB_REF_NAME, but pyproject.toml says $version." >&2
            exit 1
          fi
          {
            echo "VERSION=$version"
            echo "IMAGE=ghcr.io/${GITHUB_REPOSITORY,,}"
            echo "CHARTS=oci://ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/charts"
          } >> "$GITHUB_ENV"
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - uses: azure/setup-helm@v4
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - name: Check that the image starts
        run: |
          docker buildx build --load --tag gpuledger:candidate .
          docker run --rm --read-only gpuledger:candidate --version
      - name: Publish the image
        run: |
          docker buildx build --push --platform linux/amd64,linux/arm64 --tag "$IMAGE:$VERSION" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" .
      - name: Publish the chart, pointing at that image
        run: |
          sed -i "s|^  repository: gpuledger$|  repository: $IMAGE|" k8s/gpuledger/values.yaml
          helm package k8s/gpuledger --version "$VERSION" --app-version "$VERSION"
          helm push "gpuledger-$VERSION.tgz" "$CHARTS"
