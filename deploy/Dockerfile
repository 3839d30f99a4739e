# Build from the repository's root: docker build -f deploy/Dockerfile .
# `make image` builds the same image without Docker.
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH VERSION
RUN CGO_ENABLED=0 GOOS=linux GOARCH=$TARGETARCH go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /tailbridge .

# The binary is static and carries its own root certificates.
FROM scratch
COPY --from=build /tailbridge /tailbridge
USER 65532:65532
ENTRYPOINT ["/tailbridge"]
