package relay

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"
)

// An idle connection holds only a small buffer in each direction, which is what lets ten thousand of them fit in memory.
// A busy one borrows a large buffer for a second at a time.
const (
	smallBuffer     = 1 << 10
	largeBuffer     = 128 << 10
	largeBuffers    = 96
	largeBufferTime = time.Second
)

var largeBufferPool = sync.Pool{New: func() any { return new([largeBuffer]byte) }}

// Join starts copying in both directions, and passes on a half-close. When both directions have ended, it closes both connections
// and then the returned channel.
func (r *Relay) Join(caller *Conn, backend net.Conn) <-chan struct{} {
	return r.JoinVia(caller, caller.Conn, backend)
}

// JoinVia is like Join, but reads and writes the caller's connection through via, such as a TLS connection on top of it.
func (r *Relay) JoinVia(caller *Conn, via, backend net.Conn) <-chan struct{} {
	done := make(chan struct{})
	_, span := r.tracer.Start(context.Background(), "connection", trace.WithSpanKind(trace.SpanKindServer))
	if span.IsRecording() {
		span.SetAttributes(attribute.Stringer("client.address", caller.caller), attribute.Stringer("server.address", backend.RemoteAddr()))
	}
	var directions atomic.Int32
	ended := func() {
		if directions.Add(1) == 2 {
			caller.Close()
			backend.Close()
			span.End()
			close(done)
		}
	}
	go r.copyNext(backend, via, make([]byte, smallBuffer), ended)
	go r.copyNext(via, backend, make([]byte, smallBuffer), ended)
	return done
}

// copyNext copies the next data, and continues in a new goroutine. Writing grows a goroutine's stack to several times the size that
// waiting needs, and an idle connection would otherwise keep that stack.
func (r *Relay) copyNext(to, from net.Conn, small []byte, ended func()) {
	n, err := copyOnce(to, from, small)
	if err == nil && n == len(small) {
		err = r.copyBusy(to, from)
	}
	if err == nil {
		go r.copyNext(to, from, small, ended)
		return
	}
	if half, canHalfClose := to.(halfCloser); !errors.Is(err, io.EOF) || !canHalfClose || half.CloseWrite() != nil {
		reset(to)
		reset(from)
	}
	ended()
}

func (r *Relay) copyBusy(to, from net.Conn) (err error) {
	select {
	case r.largeInUse <- struct{}{}:
		defer func() { <-r.largeInUse }()
	default:
		return nil
	}
	large := largeBufferPool.Get().(*[largeBuffer]byte)
	defer largeBufferPool.Put(large)
	for err = from.SetReadDeadline(time.Now().Add(largeBufferTime)); err == nil; {
		_, err = copyOnce(to, from, large[:])
	}
	if !isDeadline(err) {
		return err
	}
	return from.SetReadDeadline(time.Time{})
}

func copyOnce(to, from net.Conn, buffer []byte) (int, error) {
	n, err := from.Read(buffer)
	if n > 0 {
		if _, err := to.Write(buffer[:n]); err != nil {
			return n, io.ErrClosedPipe // so that it is not mistaken for EOF or a deadline
		}
	}
	return n, err
}

// isDeadline tells a read deadline from a peer that has stopped answering, which is a timeout too.
// Tailscale's TCP stack has an error of its own for a deadline, with the same text.
func isDeadline(err error) bool {
	failure, ok := errors.AsType[*net.OpError](err)
	return ok && failure.Timeout() && failure.Err.Error() == os.ErrDeadlineExceeded.Error()
}

// reset closes a connection. A kernel socket sends RST, so that its peer sees an error and not EOF.
func reset(conn net.Conn) {
	if tcpConn, ok := conn.(*net.TCPConn); ok {
		_ = tcpConn.SetLinger(0) // it may be closed already
	}
	conn.Close()
}

// Forward joins a connection that was accepted already to a backend.
func (r *Relay) Forward(conn net.Conn, dial Dial) {
	caller := r.Admit(conn, AddressOf(conn.RemoteAddr()).Addr())
	if caller == nil {
		return
	}
	backend, err := dial()
	if err != nil {
		r.DialFailed(err)
		reset(conn)
		caller.Close()
		return
	}
	r.Join(caller, backend)
}

// Accept hands each of a listener's connections to handle, in a goroutine of its own, until the listener is closed.
func Accept(listener net.Listener, handle func(net.Conn)) {
	for {
		switch conn, err := listener.Accept(); {
		case err == nil:
			go handle(conn)
		case errors.Is(err, net.ErrClosed):
			return
		default:
			time.Sleep(50 * time.Millisecond) // for example, the process is out of file descriptors
		}
	}
}
