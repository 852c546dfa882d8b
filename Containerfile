# What ./dev dist puts into build/dist/image.tar, for those who build with a container engine.
FROM debian:12-slim AS build
WORKDIR /source
COPY . .
RUN rm -rf build && ./dev dist --image

FROM scratch
COPY --from=build /source/build/dist/root /
USER 65532:65532
ENTRYPOINT ["/usr/bin/finlua"]
