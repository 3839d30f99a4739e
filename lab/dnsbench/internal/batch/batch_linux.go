// Package batch moves many datagrams in each system call, on a blocking socket.
package batch

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// Size is the most datagrams in a Batch.
const Size = 64

// A Batch is a set of buffers, each of which remembers where its datagram came from.
type Batch struct {
	headers [Size]struct {
		unix.Msghdr
		length uint32
	}
	vectors [Size]unix.Iovec
	peers   [Size]unix.RawSockaddrInet6
	data    [Size][512]byte
}

// Datagram returns what Receive put in place i.
func (b *Batch) Datagram(i int) []byte { return b.data[i][:b.headers[i].length] }

// Set puts a copy of data in place i, and returns the copy.
func (b *Batch) Set(i int, data []byte) []byte {
	b.headers[i].length = uint32(copy(b.data[i][:], data))
	return b.Datagram(i)
}

// Receive waits for at least one datagram.
func (b *Batch) Receive(fd int) (int, error) {
	for i := range Size {
		b.describe(i, len(b.data[i]))
		b.headers[i].Name, b.headers[i].Namelen = (*byte)(unsafe.Pointer(&b.peers[i])), unix.SizeofSockaddrInet6
	}
	return b.call(unix.SYS_RECVMMSG, fd, 0, Size, unix.MSG_WAITFORONE)
}

// Send sends the first n datagrams back to where they came from, or, in a
// Batch that has received none, to the socket's peer.
func (b *Batch) Send(fd, n int) error {
	for i := range n {
		b.describe(i, len(b.Datagram(i)))
	}
	for done := 0; done < n; {
		sent, err := b.call(unix.SYS_SENDMMSG, fd, done, n-done, 0)
		if err != nil {
			return err
		}
		done += sent
	}
	return nil
}

func (b *Batch) describe(i, length int) {
	b.vectors[i].Base, b.headers[i].Iov = &b.data[i][0], &b.vectors[i]
	b.vectors[i].SetLen(length)
	b.headers[i].SetIovlen(1)
}

func (b *Batch) call(trap uintptr, fd, first, count, flags int) (int, error) {
	for {
		n, _, errno := unix.Syscall6(trap, uintptr(fd), uintptr(unsafe.Pointer(&b.headers[first])), uintptr(count), uintptr(flags), 0, 0)
		if errno == 0 {
			return int(n), nil
		}
		if errno != unix.EINTR {
			return 0, errno
		}
	}
}
