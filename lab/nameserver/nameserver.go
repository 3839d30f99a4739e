// Package nameserver runs the binary in nameserver mode on loopback, and asks
// DNS servers about names.
package nameserver

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/miekg/dns"

	"github.com/tailbridge/tailbridge/lab/process"
	"github.com/tailbridge/tailbridge/lab/tools"
)

var binary = sync.OnceValues(func() (string, error) { return tools.Tailbridge(context.Background()) })

// A Server is a running nameserver.
type Server struct {
	*process.Process
	Address string // for DNS
	metrics string
}

// Start returns once the nameserver is alive, which may be before it is ready.
// The caller must Kill it.
func Start(ctx context.Context, log string, flags ...string) (*Server, error) {
	program, err := binary()
	dnsPort, dnsErr := process.FreePort()
	metricsPort, metricsErr := process.FreePort()
	if err := errors.Join(err, dnsErr, metricsErr); err != nil {
		return nil, err
	}
	s := &Server{Address: fmt.Sprint("127.0.0.1:", dnsPort), metrics: fmt.Sprint("127.0.0.1:", metricsPort)}
	cmd := exec.Command(program, append([]string{"--mode=nameserver", "--dns-listen=" + s.Address, "--metrics-listen=" + s.metrics}, flags...)...)
	cmd.Env = []string{}
	if s.Process, err = process.Start(cmd, log); err != nil {
		return nil, err
	}
	err = s.Await(ctx, func(context.Context) error {
		_, _, err := (&dns.Client{Net: "tcp"}).Exchange(new(dns.Msg).SetQuestion(".", dns.TypeNS), s.Address)
		return err
	})
	if err != nil {
		s.Kill()
		return nil, err
	}
	return s, nil
}

// Get fetches a path such as /readyz. Any status but 200 is an error.
func (s *Server) Get(path string) (string, error) {
	return process.Get(context.Background(), &http.Client{Timeout: time.Minute}, "http://"+s.metrics+path)
}

// Lookup returns a name's addresses in both families, sorted and with spaces
// between them, or a response code other than NOERROR.
func Lookup(server, name string) (string, error) {
	var addresses []string
	for _, qtype := range []uint16{dns.TypeA, dns.TypeAAAA} {
		reply, _, err := (&dns.Client{Timeout: 10 * time.Second}).Exchange(new(dns.Msg).SetQuestion(dns.Fqdn(name), qtype), server)
		if err != nil {
			return "", err
		}
		if reply.Rcode != dns.RcodeSuccess {
			return dns.RcodeToString[reply.Rcode], nil
		}
		for _, rr := range reply.Answer {
			addresses = append(addresses, dns.Field(rr, 1))
		}
	}
	slices.Sort(addresses)
	return strings.Join(addresses, " "), nil
}

// Answers is a check that Lookup gives exactly these addresses, or this one response code.
func Answers(server, name string, want ...string) func() error {
	return func() error {
		got, err := Lookup(server, name)
		if err == nil && got != strings.Join(slices.Sorted(slices.Values(want)), " ") {
			return fmt.Errorf("%s gives %q for %s, want %q", server, got, name, want)
		}
		return err
	}
}
