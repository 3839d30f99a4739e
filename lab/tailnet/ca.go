package tailnet

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"time"
)

// CA stands in for Let's Encrypt. Only the lab's images and machines trust it.
type CA struct {
	// PEM is the root certificate.
	PEM  []byte
	pair tls.Certificate
}

// LoadCA returns the CA kept in dir, which it makes on first use. Keeping it lets
// the images that trust it be cached.
func LoadCA(dir string) (*CA, error) {
	path := filepath.Join(dir, "tailnet-ca.pem")
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		if err = createCA(path); err == nil {
			content, err = os.ReadFile(path)
		}
	}
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(content, content)
	if err != nil {
		return nil, err
	}
	return &CA{PEM: certificatePEM(pair.Certificate[0]), pair: pair}, nil
}

func createCA(path string) error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	root := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "tailbridge lab CA"},
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().AddDate(20, 0, 0),
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign,
	}
	certificate, err := x509.CreateCertificate(rand.Reader, root, root, key.Public(), key)
	if err != nil {
		return err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	draft := path + "." + rand.Text()
	defer os.Remove(draft)
	content := append(certificatePEM(certificate), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...)
	if err := os.WriteFile(draft, content, 0o600); err != nil {
		return err
	}
	// Unlike a rename, a link never replaces the CA of a process that got there first.
	if err := os.Link(draft, path); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// Pool returns a pool with only this CA in it.
func (ca *CA) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(ca.pair.Leaf)
	return pool
}

// Sign returns, as PEM, a server certificate for a name or an address.
func (ca *CA) Sign(host string, key crypto.PublicKey, lifetime time.Duration) ([]byte, error) {
	leaf := &x509.Certificate{
		NotBefore:   time.Now().Add(-time.Second),
		NotAfter:    time.Now().Add(lifetime),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	if ip := net.ParseIP(host); ip != nil {
		leaf.IPAddresses = []net.IP{ip}
	} else {
		leaf.DNSNames = []string{host}
	}
	certificate, err := x509.CreateCertificate(rand.Reader, leaf, ca.pair.Leaf, key, ca.pair.PrivateKey)
	return certificatePEM(certificate), err
}

// ServerConfig returns a TLS configuration with a new key, certified for host.
func (ca *CA) ServerConfig(host string) (*tls.Config, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	signed, err := ca.Sign(host, key.Public(), 90*24*time.Hour)
	if err != nil {
		return nil, err
	}
	block, _ := pem.Decode(signed)
	return &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{block.Bytes}, PrivateKey: key}}}, nil
}

func certificatePEM(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}
