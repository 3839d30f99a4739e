// Package election decides which replica works on which shard.
//
// Each replica keeps a member Lease, watches everybody's, and computes the same
// plan from them. The plan only says who should try for a shard. The shard's
// own Lease, won and renewed by client-go's elector, says who has it. Replicas
// that disagree about the plan therefore lose time, and never share a shard.
package election

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/util/rand"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/metrics"
)

// maxShards bounds the idle traffic: each shard costs a write every two seconds.
const maxShards = 64

// Group is a subsystem that is elected on Leases of its own.
type Group struct {
	Name string
	// Sharded splits the group into Config.Shards. Otherwise it has one shard.
	Sharded bool
	// Lead works on one shard. It must return once term has ended and its
	// workers have stopped. While --shards is being changed, shards can be
	// another replica's count.
	Lead func(term context.Context, shard, shards int)
}

// Config describes one replica.
type Config struct {
	// REST is copied for a client with its own connection and no rate limit,
	// so that reconciles cannot starve renewals. Its wrappers are dropped.
	REST      *rest.Config
	Namespace string
	// Identity is the Pod's name. Run adds a random token.
	Identity      string
	Shards        int
	LeaseDuration time.Duration
	Telemetry     *metrics.Telemetry
	// Exits, if set, frees the Leases of a process that has exited, without waiting for them to expire.
	Exits Exits
}

// Exits tells which holders of Leases have exited.
type Exits interface {
	// Announce is given this process's identity before it writes a Lease.
	Announce(holder string)
	// HasExited must be true only with proof, since that holder's shards are taken at once.
	HasExited(holder string) bool
}

// Validate refuses settings that Run cannot work with.
func (c Config) Validate() error {
	if c.Shards < 1 || c.Shards > maxShards {
		return fmt.Errorf("--shards is %d: use 1 to %d", c.Shards, maxShards)
	}
	if d := c.LeaseDuration; d < 2*time.Second || d > 10*time.Minute || d%time.Second != 0 {
		return fmt.Errorf("--lease-duration is %s: use whole seconds from 2s to 10m", d)
	}
	return nil
}

// timing derives every interval from the lease duration. At 15 s they are
// Kubernetes' usual 15, 10 and 2 seconds.
type timing struct{ lease time.Duration }

// renewDeadline is how long after the start of its last good renewal a holder may write.
func (t timing) renewDeadline() time.Duration { return t.lease * 2 / 3 }
func (t timing) renewal() time.Duration       { return t.lease * 2 / 15 }
func (t timing) heartbeat() time.Duration     { return t.lease / 3 }
func (t timing) seconds() int32               { return int32(t.lease / time.Second) }

// call bounds one request. Safety rests on the term's deadline alone, so a short
// Lease is no reason to give up early on an API server that is merely slow.
func (t timing) call() time.Duration { return max(t.lease/3, 5*time.Second) }

// tick is how soon an expiry is noticed, and a failed call tried again.
const tick = 250 * time.Millisecond

// Run takes part in elections until ctx ends, then hands its shards over and
// returns. Call it once the caches that the groups read have synced.
func Run(ctx context.Context, config Config, groups []Group) error {
	if err := config.Validate(); err != nil {
		return err
	}
	r, err := newReplica(config, groups)
	if err != nil {
		return err
	}
	config.Telemetry.Ready("election", r.joined)
	config.Telemetry.Alive("election", r.workersStop)
	r.run(ctx)
	return nil
}

func newReplica(config Config, groups []Group) (*replica, error) {
	dial := (&net.Dialer{KeepAlive: 30 * time.Second}).DialContext
	if config.REST.Dial != nil {
		dial = config.REST.Dial
	}
	dialer := connrotation.NewDialer(dial)
	client, err := coordinationclient.NewForConfig(leaseREST(config, dialer))
	if err != nil {
		return nil, fmt.Errorf("making the client for Leases: %w", err)
	}

	token := rand.String(10)
	r := &replica{
		self:           newMember(api.LeaseHolder(config.Identity, token), config.Shards, groups),
		leaseName:      api.MemberLeaseName(token),
		groups:         map[string]Group{},
		leases:         client.Leases(config.Namespace),
		disconnect:     dialer.CloseAll,
		exits:          config.Exits,
		timing:         timing{config.LeaseDuration},
		log:            config.Telemetry.Log,
		warnings:       rate.Sometimes{Interval: 30 * time.Second},
		metrics:        newElectionMetrics(config.Telemetry.Registry, groups),
		replanRequests: make(chan struct{}, 1),
		campaigns:      map[api.Shard]*campaign{},
	}
	r.view = newView(r.requestReplan)
	for _, group := range groups {
		r.groups[group.Name] = group
	}
	return r, nil
}

func leaseREST(config Config, dialer *connrotation.Dialer) *rest.Config {
	c := rest.CopyConfig(config.REST)
	c.Dial, c.QPS, c.RateLimiter, c.Timeout = dialer.DialContext, -1, nil, 0
	c.WrapTransport = func(next http.RoundTripper) http.RoundTripper {
		return config.Telemetry.Transport("kubernetes", next)
	}
	return c
}

// logFailure reports a failed call. While the API server is away they all fail,
// so most are left to the debug level.
func (r *replica) logFailure(doing string, err error) {
	level := slog.LevelDebug
	r.warnings.Do(func() { level = slog.LevelWarn })
	r.log.Log(context.Background(), level, "A call for the election failed", "doing", doing, "error", err)
}
