FROM rust:1.95-trixie AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo build --release --locked --bin onset \
    && install -D --strip target/release/onset /out/onset \
    && mkdir /out/state

# It has glibc, the CA roots that TLS clients need and the time zones that seasons need, and no shell.
FROM gcr.io/distroless/cc-debian13:nonroot
COPY --from=build /out/onset /usr/local/bin/onset
COPY --from=build --chown=65532:65532 /out/state /var/lib/onset
USER 65532:65532
WORKDIR /var/lib/onset
# onset makes `data` itself, so it is private whatever the volume's mode.
ENV ONSET_LISTEN=0.0.0.0:7420 ONSET_DATA=/var/lib/onset/data
VOLUME /var/lib/onset
EXPOSE 7420
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s CMD ["onset", "health"]
ENTRYPOINT ["onset"]
CMD ["serve"]
