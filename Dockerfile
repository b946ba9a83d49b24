FROM rust:1.95-bookworm AS build
WORKDIR /build
COPY Cargo.toml Cargo.lock ./
COPY benches benches
COPY policies policies
COPY src src
# Linked statically, so that the image needs nothing else. Naming the target keeps the flag away
# from procedural macros, which cannot be.
RUN target=$(rustc --print host-tuple) \
 && RUSTFLAGS="-C target-feature=+crt-static" cargo build --release --locked --target "$target" \
 && cp "target/$target/release/drainable" /drainable

FROM scratch
COPY --from=build /drainable /drainable
# Numeric, so that the kubelet can verify runAsNonRoot. Any other uid works too.
USER 65532:65532
EXPOSE 8443 8080
ENTRYPOINT ["/drainable"]
