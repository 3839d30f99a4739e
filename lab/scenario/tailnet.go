package scenario

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/tailbridge/tailbridge/lab/tailnet"
	"github.com/tailbridge/tailbridge/lab/tailnet/machine"
)

// A Machine is a member of the tailnet, outside the cluster. Its Name is its MagicDNS name.
type Machine struct {
	*machine.Machine
	s *Scenario
}

// Machine starts a machine with the host name Name(base), for the rest of the
// scenario. It serves "hello from <Name>" on 80 and 443, and echoes TCP and UDP
// on 7 and 5432. Give each egress Service a target of its own: a name has one record.
func (s *Scenario) Machine(base string) *Machine {
	s.Helper()
	return s.MachineWith(machine.Spec{Hostname: s.Name(base)})
}

// MachineWith is Machine with every choice left to the caller, who makes the host name unique.
func (s *Scenario) MachineWith(spec machine.Spec) *Machine {
	s.Helper()
	m, err := s.Lab.StartMachine(s.Ctx, spec)
	s.Must(err)
	s.Cleanup(m.Close)
	s.Must(m.Serve())
	return &Machine{m, s}
}

// Fetches is a check that the machine can get url, with the certificate verified, and finds each of parts in the body.
func (m *Machine) Fetches(url string, parts ...string) func() error {
	return func() error {
		body, err := Get(m.s.Ctx, m.HTTPClient(), url)
		if err != nil {
			return err
		}
		return Contains(body, parts...)
	}
}

// Echoes is a check that what the machine sends to host:port by "tcp" or "udp" comes back.
func (m *Machine) Echoes(network, address string) func() error {
	return func() error {
		const sent, timeout = "is anyone there?\n", 5 * time.Second
		ctx, cancel := context.WithTimeout(m.s.Ctx, timeout)
		defer cancel()
		conn, err := m.DialContext(ctx, network, address)
		if err != nil {
			return err
		}
		defer conn.Close()
		if err := conn.SetDeadline(time.Now().Add(timeout)); err != nil {
			return err
		}
		if _, err := io.WriteString(conn, sent); err != nil {
			return err
		}
		received := make([]byte, len(sent))
		if _, err := io.ReadFull(conn, received); err != nil {
			return err
		}
		return Equal(string(received), sent)
	}
}

// Tailnet returns the tailnet's records as they are now.
func (s *Scenario) Tailnet() tailnet.State {
	s.Helper()
	state, err := s.Admin.State(s.Ctx)
	s.Must(err)
	return state
}

// AwaitDevice waits until the device with this ID, MagicDNS name or first label is online.
func (s *Scenario) AwaitDevice(name string) (device tailnet.Device) {
	s.Helper()
	s.Eventually("the device "+name+" is online", func() error {
		var found bool
		if device, found = s.Tailnet().Device(name); !found || !device.Online {
			return fmt.Errorf("exists: %t, online: %t", found, device.Online)
		}
		return nil
	})
	return device
}

// NoDevice is a check that the tailnet has no device with this ID, MagicDNS name or first label.
func (s *Scenario) NoDevice(name string) func() error {
	return func() error {
		if device, found := s.Tailnet().Device(name); found {
			return fmt.Errorf("the device %s (%s) is in the tailnet", device.Name, device.ID)
		}
		return nil
	}
}
