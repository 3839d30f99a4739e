package relay

import (
	"net"
	"sync"
)

// gate is a listener whose connections can be frozen or closed all at once.
type gate struct {
	net.Listener

	mu      sync.Mutex
	changed *sync.Cond
	blocks  int
	isShut  bool
	open    map[*gatedConn]bool
}

func newGate(listener net.Listener) *gate {
	g := &gate{Listener: listener, open: map[*gatedConn]bool{}}
	g.changed = sync.NewCond(&g.mu)
	return g
}

func (g *gate) Accept() (net.Conn, error) {
	conn, err := g.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &gatedConn{Conn: conn, gate: g}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.isShut {
		conn.Close()
	} else {
		g.open[c] = true
	}
	return c, nil
}

func (g *gate) block() (unblock func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.blocks++
	return sync.OnceFunc(func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.blocks--
		g.changed.Broadcast()
	})
}

func (g *gate) drop() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for c := range g.open {
		c.Conn.Close()
	}
	clear(g.open)
	g.changed.Broadcast()
}

func (g *gate) shut() {
	g.mu.Lock()
	g.isShut = true
	g.mu.Unlock()
	g.drop()
}

type gatedConn struct {
	net.Conn
	gate *gate
}

func (c *gatedConn) pass() {
	c.gate.mu.Lock()
	defer c.gate.mu.Unlock()
	for c.gate.blocks > 0 && c.gate.open[c] {
		c.gate.changed.Wait()
	}
}

func (c *gatedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.pass()
	return n, err
}

func (c *gatedConn) Write(p []byte) (int, error) {
	c.pass()
	return c.Conn.Write(p)
}

func (c *gatedConn) Close() error {
	c.gate.mu.Lock()
	defer c.gate.mu.Unlock()
	delete(c.gate.open, c)
	c.gate.changed.Broadcast()
	return c.Conn.Close()
}
