# The program, its libraries and the CA certificates, with no shell and no package manager.
FROM debian:12-slim AS build
WORKDIR /source
COPY . .
RUN rm -rf build && ./dev build \
 && apt-get install -y --no-install-recommends ca-certificates \
 && engine/install/image-root.sh build/finlua /image

FROM scratch
COPY --from=build /image /
USER 65532:65532
ENTRYPOINT ["/usr/bin/finlua"]
