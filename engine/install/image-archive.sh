#!/bin/sh
# Makes an OCI archive of folders, with no container engine: image-archive.sh ARCHIVE VERSION ARCHITECTURE=FOLDER...
# With several it holds one image for several platforms.
set -eu
archive=$1 version=$2
shift 2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
layout=$work/oci

umoci init --layout "$layout"
for platform; do
  architecture=${platform%%=*}
  image=$layout:$architecture
  umoci new --image "$image"
  umoci insert --rootless --image "$image" "${platform#*=}" /
  umoci config --image "$image" --os linux --architecture "$architecture" \
    --config.user 65532:65532 --config.entrypoint /usr/bin/finlua \
    --config.label org.opencontainers.image.title=finlua --config.label "org.opencontainers.image.version=$version"
done
umoci gc --layout "$layout"

# umoci has named each image by its architecture. The archive gets one entry: that image, or an index of them all.
name='annotations["org.opencontainers.image.ref.name"]'
jq ".mediaType = \"application/vnd.oci.image.index.v1+json\"
  | .manifests[] |= (.platform = { os: \"linux\", architecture: .$name } | del(.annotations))" \
  "$layout/index.json" >"$work/index"
entry='.manifests[0]'
if [ $# -gt 1 ]; then
  digest=$(sha256sum <"$work/index" | cut -d ' ' -f 1)
  cp "$work/index" "$layout/blobs/sha256/$digest"
  entry="{ mediaType, digest: \"sha256:$digest\", size: $(wc -c <"$work/index") }"
fi
jq --arg version "$version" ".manifests = [$entry | .$name = \$version]" "$work/index" >"$layout/index.json"
tar -C "$layout" -cf "$archive" .
skopeo inspect "oci-archive:$archive" >/dev/null
