package control

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"log"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"tailscale.com/tailcfg"

	"github.com/tailbridge/tailbridge/lab/tailnet"
)

// issuer implements the part of ACME (RFC 8555) that a Tailscale node uses: orders for one name, with the dns-01
// challenge. It checks the TXT record, which only a node that owns the name can publish. It checks neither
// signatures nor nonces.
type issuer struct {
	url      string
	ca       *tailnet.CA
	registry *tailnet.Registry
	log      *log.Logger

	mu     sync.Mutex
	orders map[string]*order
	proofs map[proof]tailnet.Device
}

// proof is a TXT record that a device has published.
type proof struct{ domain, value string }

// An order is also its own authorization and challenge. Its ID is the token.
type order struct {
	id, domain  string
	status      string
	device      tailnet.Device
	certificate []byte
}

// signed is a request. Accounts are not stored: an account's URL ends in its key's thumbprint.
type signed struct {
	thumbprint string
	order      *order
	payload    struct {
		Identifiers []identifier
		CSR         urlBase64
	}
}

type identifier struct {
	Type  string `json:"type"`
	Value string `json:"value"`
}

// resource has the fields of every kind of answer.
type resource struct {
	Status         string      `json:"status,omitempty"`
	Type           string      `json:"type,omitempty"`
	Detail         string      `json:"detail,omitempty"`
	URL            string      `json:"url,omitempty"`
	Token          string      `json:"token,omitempty"`
	Identifier     identifier  `json:"identifier,omitzero"`
	Challenges     []*resource `json:"challenges,omitempty"`
	Authorizations []string    `json:"authorizations,omitempty"`
	Finalize       string      `json:"finalize,omitempty"`
	Certificate    string      `json:"certificate,omitempty"`
}

type urlBase64 []byte

func (b *urlBase64) UnmarshalText(text []byte) (err error) {
	*b, err = base64.RawURLEncoding.AppendDecode(nil, text)
	return err
}

func newIssuer(url string, ca *tailnet.CA, registry *tailnet.Registry, log *log.Logger) *issuer {
	return &issuer{url: url, ca: ca, registry: registry, log: log, orders: map[string]*order{}, proofs: map[proof]tailnet.Device{}}
}

func (i *issuer) route(mux *http.ServeMux) {
	mux.HandleFunc("GET /acme/directory", func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(map[string]string{"newNonce": i.url + "/nonce", "newAccount": i.url + "/account", "newOrder": i.url + "/order"})
	})
	mux.HandleFunc("/acme/nonce", func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Replay-Nonce", rand.Text()) })
	for pattern, handle := range map[string]func(http.ResponseWriter, signed) error{
		"account":                  i.account,
		"order":                    i.newOrder,
		"order/{id}":               i.showOrder,
		"order/{id}/authorization": i.authorization,
		"order/{id}/challenge":     i.challenge,
		"order/{id}/finalize":      i.finalize,
		"order/{id}/certificate":   i.certificate,
	} {
		mux.HandleFunc("POST /acme/"+pattern, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Replay-Nonce", rand.Text())
			request, err := readSigned(r)
			i.mu.Lock()
			defer i.mu.Unlock()
			if request.order = i.orders[r.PathValue("id")]; request.order == nil && r.PathValue("id") != "" {
				err = errors.New("no such order")
			}
			if err == nil {
				err = handle(w, request)
			}
			if err != nil {
				i.log.Printf("%s: %v", r.URL.Path, err)
				w.WriteHeader(http.StatusForbidden)
				_ = json.NewEncoder(w).Encode(resource{Type: "urn:ietf:params:acme:error:unauthorized", Detail: err.Error()})
			}
		})
	}
}

func readSigned(r *http.Request) (request signed, err error) {
	var envelope struct{ Protected, Payload urlBase64 }
	if err := json.NewDecoder(r.Body).Decode(&envelope); err != nil {
		return request, err
	}
	var header struct {
		KID string
		JWK json.RawMessage
	}
	if err := json.Unmarshal(envelope.Protected, &header); err != nil {
		return request, err
	}
	request.thumbprint = path.Base(header.KID)
	if header.JWK != nil {
		// Go's client sends its key in the canonical form of RFC 7638.
		request.thumbprint = digest(string(header.JWK))
	}
	if len(envelope.Payload) > 0 {
		err = json.Unmarshal(envelope.Payload, &request.payload)
	}
	return request, err
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return base64.RawURLEncoding.EncodeToString(sum[:])
}

func (i *issuer) account(w http.ResponseWriter, request signed) error {
	w.Header().Set("Location", i.url+"/account/"+request.thumbprint)
	return json.NewEncoder(w).Encode(resource{Status: "valid"})
}

func (i *issuer) newOrder(w http.ResponseWriter, request signed) error {
	if len(request.payload.Identifiers) != 1 {
		return errors.New("an order must have exactly one name")
	}
	o := &order{id: rand.Text(), domain: request.payload.Identifiers[0].Value, status: "pending"}
	i.orders[o.id] = o
	return i.writeOrder(w, http.StatusCreated, o)
}

func (i *issuer) showOrder(w http.ResponseWriter, request signed) error {
	return i.writeOrder(w, http.StatusOK, request.order)
}

func (i *issuer) writeOrder(w http.ResponseWriter, status int, o *order) error {
	url := i.url + "/order/" + o.id
	w.Header().Set("Location", url)
	w.WriteHeader(status)
	return json.NewEncoder(w).Encode(resource{
		Status:         o.status,
		Authorizations: []string{url + "/authorization"},
		Finalize:       url + "/finalize",
		Certificate:    url + "/certificate",
	})
}

func (i *issuer) authorization(w http.ResponseWriter, request signed) error {
	o := request.order
	return json.NewEncoder(w).Encode(resource{
		Status:     "pending",
		Identifier: identifier{"dns", o.domain},
		Challenges: []*resource{{Type: "dns-01", Status: "pending", Token: o.id, URL: i.url + "/order/" + o.id + "/challenge"}},
	})
}

func (i *issuer) challenge(w http.ResponseWriter, request signed) error {
	o := request.order
	device, published := i.proofs[proof{o.domain, digest(o.id + "." + request.thumbprint)}]
	if !published {
		return errors.New("no matching TXT record for " + o.domain)
	}
	o.status, o.device = "ready", device
	return json.NewEncoder(w).Encode(resource{Type: "dns-01", Status: "valid", Token: o.id})
}

func (i *issuer) finalize(w http.ResponseWriter, request signed) error {
	o := request.order
	if o.status != "ready" {
		return errors.New("the order is " + o.status)
	}
	csr, err := x509.ParseCertificateRequest(request.payload.CSR)
	if err != nil {
		return err
	}
	state, _ := i.registry.Topology()
	lifetime := cmp.Or(state.PolicyFor(o.device.Tags).CertLifetime, 90*24*time.Hour)
	if o.certificate, err = i.ca.Sign(o.domain, csr.PublicKey, lifetime); err != nil {
		return err
	}
	o.status = "valid"
	i.registry.RecordCertificate(tailnet.Certificate{Domain: o.domain, DeviceID: o.device.ID, NotAfter: time.Now().Add(lifetime)})
	i.log.Printf("issued a certificate for %s to %s", o.domain, o.device.Name)
	return i.writeOrder(w, http.StatusOK, o)
}

func (i *issuer) certificate(w http.ResponseWriter, request signed) error {
	_, err := w.Write(request.order.certificate)
	return err
}

// setDNS publishes a node's answer to a dns-01 challenge for one of its names.
func (s session) setDNS(_ context.Context, w http.ResponseWriter, request *tailcfg.SetDNSRequest) {
	s.mu.Lock()
	n, err := s.member(request.NodeKey)
	s.mu.Unlock()
	if err != nil {
		http.Error(w, err.Error(), http.StatusNotFound)
		return
	}
	state, _ := s.registry.Topology()
	device, _ := state.Device(n.deviceID)
	domain, isChallenge := strings.CutPrefix(request.Name, "_acme-challenge.")
	if !isChallenge || request.Type != "TXT" || !slices.Contains(certDomains(state, device), domain) {
		http.Error(w, "this node may not set "+request.Name, http.StatusForbidden)
		return
	}
	s.issuer.mu.Lock()
	defer s.issuer.mu.Unlock()
	s.issuer.proofs[proof{domain, request.Value}] = device
	_ = json.NewEncoder(w).Encode(tailcfg.SetDNSResponse{})
}
