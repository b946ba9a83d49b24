# `deploy/release` replaces this stage with a folder that holds the binary, and uses the last as it is.
FROM rust:1.95-bookworm AS binary
WORKDIR /build
COPY Cargo.toml Cargo.lock ./
COPY benches benches
COPY policies policies
COPY src src
# Linked statically, so that the image needs nothing else. Naming the target keeps the flag away
# from procedural macros, which cannot be.
RUN target=$(rustc --print host-tuple) \
 && RUSTFLAGS="-C target-feature=+crt-static" cargo build --profile dist --locked --target "$target" \
 && cp "target/$target/dist/drainable" /drainable

FROM scratch
COPY --from=binary /drainable /drainable
# Numeric, so that the kubelet can verify runAsNonRoot. Any other uid works too.
USER 65532:65532
EXPOSE 8443 8080
ENTRYPOINT ["/drainable"]
