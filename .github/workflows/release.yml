# On a tag vVERSION: pushes a multi-arch image, and drafts a release with static binaries and a
# chart that defaults to that image. It reads these repository variables:
#
#   REGISTRY           the registry's host
#   IMAGE_REPOSITORY   the image's path there; by default this repository's name
#   REGISTRY_USERNAME  with the secret REGISTRY_PASSWORD
#   REGISTRY_LOGIN     `forge` instead of those two, for the forge's own registry
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  REGISTRY: ${{ vars.REGISTRY }}

jobs:
  build:
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    env:
      ARCH: ${{ matrix.arch }}
      RUSTUP_TOOLCHAIN: "1.95"
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Check the settings
        run: |
          : "${REGISTRY:?set the repository variable REGISTRY}"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: make unit image
      - name: Check that the image runs and has the tag's version
        run: |
          docker load --input target/memlift.tar
          test "$(docker run --rm --pull never "localhost/memlift:${GITHUB_REF_NAME#v}" --version)" = "memlift ${GITHUB_REF_NAME#v}"
      - name: Pack the binary
        run: |
          mkdir dist
          cp target/memlift.tar "dist/image-$ARCH.tar"
          tar -czf "dist/memlift-${GITHUB_REF_NAME#v}-linux-$ARCH.tar.gz" LICENSE -C target/*-linux-gnu/release memlift
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.arch }}
          path: dist

  publish:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: write
      packages: write
    env:
      REPOSITORY: ${{ vars.IMAGE_REPOSITORY || github.repository }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Package the chart
        run: |
          scripts/require.sh tools
          scripts/lint-chart.sh
          scripts/package-chart.sh dist "$REGISTRY" "${REPOSITORY,,}"
      - name: Push the image
        env:
          # Only on request, so that the forge's token never goes to another registry.
          USERNAME: ${{ vars.REGISTRY_LOGIN == 'forge' && github.actor || vars.REGISTRY_USERNAME }}
          PASSWORD: ${{ vars.REGISTRY_LOGIN == 'forge' && github.token || secrets.REGISTRY_PASSWORD }}
        run: |
          version=${GITHUB_REF_NAME#v}
          image=$REGISTRY/${REPOSITORY,,}:$version
          docker login "$REGISTRY" --username "$USERNAME" --password-stdin <<<"$PASSWORD"
          for arch in amd64 arm64; do
            docker load --input "dist/image-$arch.tar"
            docker tag "localhost/memlift:$version" "$image-$arch"
            docker push "$image-$arch"
          done
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
      - name: Draft the release
        working-directory: dist
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          sha256sum memlift-* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes memlift-* SHA256SUMS
