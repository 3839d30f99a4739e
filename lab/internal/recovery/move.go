package recovery

import (
	"errors"
	"io"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/tailbridge/tailbridge/lab/scenario"
)

// moveSpread covers both a short connection's life and the time in which peers learn of a move.
const moveSpread = 2 * time.Second

// AcrossMoves wraps a short connection to a Tailscale Service, which is named without "svc:". When the
// coordination server moves the Service to another host, an open connection is reset or times out, whatever the
// hosts do. The wrapper retries such a connection once, if it began around the time of the move. It returns any
// other failure.
func AcrossMoves(s *scenario.Scenario, service string, attempt func() error) func() error {
	return func() error {
		began := time.Now()
		hasMoved := sync.OnceValue(func() bool {
			state, err := s.Admin.State(s.Ctx)
			hosted, _ := state.Service("svc:" + service)
			return err == nil && hosted.MovedAt.Sub(began).Abs() <= moveSpread
		})
		// Only the last move is recorded, and there can be another before an unanswered connection times out.
		defer time.AfterFunc(moveSpread, func() { hasMoved() }).Stop()
		failure := attempt()
		if !wasCut(failure) || !hasMoved() {
			return failure
		}
		s.Logf("a connection was open when %s moved: %v", service, failure)
		return attempt()
	}
}

func wasCut(err error) bool {
	if failure, ok := errors.AsType[net.Error](err); ok && failure.Timeout() {
		return true
	}
	// A reset is reported to one caller only, and the connection's other reader or writer sees the last two.
	return errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE) || errors.Is(err, io.EOF)
}
