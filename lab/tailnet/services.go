package tailnet

import (
	"cmp"
	"regexp"
	"slices"
	"time"

	"github.com/tailbridge/tailbridge/lab/internal/policy"
)

const defaultFailoverDelay = 15 * time.Second

var serviceName = regexp.MustCompile(`^svc:[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)

type service struct {
	Service
	// movesAt is when a primary that is no longer a host loses the traffic.
	movesAt time.Time
}

func (r *Registry) service(name string) (*service, error) {
	i := slices.IndexFunc(r.services, func(s *service) bool { return s.Name == name })
	if i < 0 {
		return nil, notFound("service")
	}
	return r.services[i], nil
}

func (r *Registry) nameOf(s Service) string { return s.Name[len("svc:"):] + "." + r.domain }

func (r *Registry) putService(wanted Service) (Service, error) {
	if !serviceName.MatchString(wanted.Name) {
		return Service{}, badRequest("invalid service name %q", wanted.Name)
	}
	s, err := r.service(wanted.Name)
	switch {
	case err == nil && !slices.Equal(wanted.Addrs, s.Addrs):
		return Service{}, badRequest("an update must carry the service's addrs")
	case err != nil && r.deviceNamed(r.nameOf(wanted)):
		return Service{}, badRequest("name exists but is not a service")
	case err != nil:
		s = &service{}
		_, wanted.Addrs = r.allocate()
		r.services = append(r.services, s)
	}
	wanted.Primary, wanted.MovedAt = s.Primary, s.MovedAt
	s.Service = wanted
	r.publish()
	return s.Service, nil
}

func (r *Registry) deleteService(name string) error {
	s, err := r.service(name)
	if err != nil {
		return err
	}
	r.services = slices.DeleteFunc(r.services, func(other *service) bool { return other == s })
	r.publish()
	return nil
}

// elect updates a Service's hosts and its primary. The primary stays while it is a host. After that, peers move
// to another host only after a delay, so a rollout that does not wait for the move loses connections.
func (r *Registry) elect(s *service) {
	s.Hosts = nil
	for _, d := range r.devices {
		if d.Online && len(d.Tags) > 0 && d.Services[s.Name] && r.file.ApprovesHost(d.subject(), policy.Subject{Service: s.Name, Tags: s.Tags}) {
			s.Hosts = append(s.Hosts, d.ID)
		}
	}
	if slices.Contains(s.Hosts, s.Primary) {
		s.movesAt = time.Time{}
		return
	}
	if _, err := r.device(s.Primary); err == nil {
		if s.movesAt.IsZero() {
			delay := cmp.Or(policyFor(r.policies, s.Tags).FailoverDelay, defaultFailoverDelay)
			s.movesAt = time.Now().Add(delay)
			time.AfterFunc(delay, func() {
				r.mu.Lock()
				defer r.mu.Unlock()
				r.publish()
			})
		}
		if time.Now().Before(s.movesAt) {
			return
		}
	}
	s.Primary, s.movesAt = "", time.Time{}
	if len(s.Hosts) > 0 {
		s.Primary, s.MovedAt = s.Hosts[0], time.Now()
	}
}
