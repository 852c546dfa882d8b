#!/bin/sh
# Makes an OCI archive of that folder, with no container engine: image-archive.sh FOLDER VERSION ARCHIVE
set -eu
root=$1 version=$2 archive=$3
layout=$(mktemp -d)
trap 'rm -rf "$layout"' EXIT
image=$layout/oci:$version

umoci init --layout "$layout/oci"
umoci new --image "$image"
umoci insert --rootless --image "$image" "$root" /
umoci config --image "$image" --os linux --config.user 65532:65532 --config.entrypoint /usr/bin/finlua \
  --config.label org.opencontainers.image.title=finlua --config.label "org.opencontainers.image.version=$version"
umoci gc --layout "$layout/oci"
tar -C "$layout/oci" -cf "$archive" .
skopeo inspect "oci-archive:$archive" >/dev/null
