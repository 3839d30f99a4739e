package scenario

import (
	"context"
	"time"

	"github.com/tailbridge/tailbridge/lab/cluster"
	"github.com/tailbridge/tailbridge/lab/internal/statusrule"
	"github.com/tailbridge/tailbridge/lab/tailnet/machine"
)

// statusLimit is how long traffic may fail unreported according to docs/devices.md, at the lab's --device-check-interval.
const statusLimit = 35 * time.Second

// monitor is the machine that sends the traffic for the status checks of all scenarios in this process.
var monitor *machine.Machine

func startMonitor(ctx context.Context, l *cluster.Lab) (stop func(), err error) {
	const user = "monitor@lab.example"
	removeGrant, err := l.Admin().AddPolicy(ctx, `"grants": [{"src": ["`+user+`"], "dst": ["*"], "ip": ["*"]}]`)
	if err != nil {
		return nil, err
	}
	if monitor, err = l.StartMachine(ctx, machine.Spec{Hostname: "monitor", User: user}); err != nil {
		removeGrant()
		return nil, err
	}
	return func() {
		monitor.Close()
		removeGrant()
	}, nil
}

// CheckStatus restarts the scenario's status check with a new limit, and returns any violation so far. The check
// fails if traffic through an object fails for longer than the limit while none of the object's conditions is
// false. A limit of 0 ends the check.
func (s *Scenario) CheckStatus(limit time.Duration) (violation error) {
	if s.finishStatusCheck != nil {
		violation = s.finishStatusCheck()
	}
	if s.finishStatusCheck = nil; limit > 0 {
		check := &statusrule.Check{Lab: s.Lab, Machine: monitor, Namespace: s.Namespace, Limit: limit}
		if !s.exclusive {
			check.Selector = Label + "=" + s.ID
		}
		s.finishStatusCheck = check.Run()
	}
	return violation
}

// endStatusCheck must run before anything that traffic depends on is removed.
func (s *Scenario) endStatusCheck() {
	if err := s.CheckStatus(0); err != nil {
		s.Error(err)
		s.explain()
	}
}
