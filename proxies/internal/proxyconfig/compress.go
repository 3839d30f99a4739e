package proxyconfig

import (
	"bytes"
	"compress/gzip"
	"io"
)

// MoreEgressKey holds the entries of an egress group that do not fit under Tailscale's key, in the same format but compressed. In
// the group's ConfigMap it holds their config, and in a state Secret their status.
const MoreEgressKey = "tailbridge-egress.json.gz"

// maxDecompressed is several times what the largest group needs.
const maxDecompressed = 32 << 20

// Compress gzips the value for a key such as MoreEgressKey or TableKey.
func Compress(text []byte) []byte {
	var out bytes.Buffer
	writer := gzip.NewWriter(&out)
	_, _ = writer.Write(text) // writing to a buffer cannot fail
	_ = writer.Close()
	return out.Bytes()
}

// Decompress returns nil for a value that is absent or damaged.
func Decompress(value []byte) []byte {
	reader, err := gzip.NewReader(bytes.NewReader(value))
	if err != nil {
		return nil
	}
	text, err := io.ReadAll(io.LimitReader(reader, maxDecompressed))
	if err != nil {
		return nil
	}
	return text
}
