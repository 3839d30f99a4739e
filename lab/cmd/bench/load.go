package main

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tailbridge/tailbridge/lab/process"
	"github.com/tailbridge/tailbridge/lab/tailnet/machine"
)

type dial func(context.Context) (net.Conn, error)

// requestRate keeps each connection busy with one request at a time. Any failure ends it.
func requestRate(ctx context.Context, from *machine.Machine, url string, connections int, period time.Duration) (perSecond float64, err error) {
	client := from.HTTPClient()
	transport := client.Transport.(*http.Transport)
	transport.DisableKeepAlives, transport.MaxIdleConnsPerHost = false, connections
	defer transport.CloseIdleConnections()
	var answered atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	end := time.Now().Add(period)
	for range connections {
		group.Go(func() error {
			for ; time.Now().Before(end); answered.Add(1) {
				if _, err := process.Get(ctx, client, url); err != nil {
					return err
				}
			}
			return nil
		})
	}
	err = group.Wait()
	return float64(answered.Load()) / period.Seconds(), err
}

// throughput sends for a period, and then waits until the other side has read it all and closed. It discards what comes back.
func throughput(ctx context.Context, open dial, streams int, period time.Duration) (megabits float64, err error) {
	var sent atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	begun, block := time.Now(), make([]byte, 128<<10)
	for range streams {
		conn, err := open(ctx)
		if err != nil {
			return 0, err
		}
		defer conn.Close()
		if err := errors.Join(conn.SetWriteDeadline(begun.Add(period)), conn.SetReadDeadline(begun.Add(period+time.Minute))); err != nil {
			return 0, err
		}
		group.Go(func() error {
			_, err := io.Copy(io.Discard, conn)
			return err
		})
		group.Go(func() error {
			for {
				n, err := conn.Write(block)
				if sent.Add(int64(n)); errors.Is(err, os.ErrDeadlineExceeded) {
					return conn.(*net.TCPConn).CloseWrite()
				} else if err != nil {
					return err
				}
			}
		})
	}
	err = group.Wait()
	return float64(sent.Load()) * 8 / 1e6 / time.Since(begun).Seconds(), err
}

// holdIdle opens connections to an echo server, uses each once, leaves all idle for a while, and uses each again.
func holdIdle(ctx context.Context, open dial, count int) error {
	conns := make([]net.Conn, count)
	defer func() {
		for _, conn := range conns {
			if conn != nil {
				conn.Close()
			}
		}
	}()
	echoOnEach := func() error {
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(32)
		for i := range conns {
			group.Go(func() (err error) {
				if conns[i] == nil {
					if conns[i], err = open(ctx); err != nil {
						return err
					}
				}
				message := make([]byte, 100)
				deadlineErr := conns[i].SetDeadline(time.Now().Add(30 * time.Second))
				_, writeErr := conns[i].Write(message)
				_, err = io.ReadFull(conns[i], message)
				return errors.Join(deadlineErr, writeErr, err)
			})
		}
		return group.Wait()
	}
	if err := echoOnEach(); err != nil {
		return err
	}
	time.Sleep(20 * time.Second)
	return echoOnEach()
}

// firstAnswer returns when a request succeeds. It starts one every 10 ms, because a request that is sent before
// the node has its rules is never answered.
func firstAnswer(ctx context.Context, url string) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	client, answered := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: time.Second}, make(chan struct{}, 1)
	for {
		go func() {
			if _, err := process.Get(ctx, client, url); err == nil {
				select {
				case answered <- struct{}{}:
				default:
				}
			}
		}()
		select {
		case <-answered:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(10 * time.Millisecond):
		}
	}
}
