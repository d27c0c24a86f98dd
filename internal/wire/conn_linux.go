package wire

import (
	"errors"
	"io"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

const filesPerSend = 200 // below the kernel's limit of 253

// Conn sends Out and receives In, with open files, over a blocking Unix stream socket.
// It reads nothing ahead, so polling FD says whether a message has come.
type Conn[Out, In any] struct {
	FD int

	sending sync.Mutex
	closed  bool
	arrived []int
}

// Send is safe for concurrent use. The caller keeps its descriptors.
func (c *Conn[Out, In]) Send(message Out, fds ...int) error {
	data, err := frame(message)
	if err != nil {
		return err
	}
	c.sending.Lock()
	defer c.sending.Unlock()
	if c.closed {
		return os.ErrClosed
	}
	for len(data) > 0 {
		part, batch := data, fds[:min(len(fds), filesPerSend)]
		if len(batch) < len(fds) {
			part = data[:1] // every further batch needs a byte to travel with
		}
		var rights []byte
		if len(batch) > 0 {
			rights = unix.UnixRights(batch...)
		}
		n, err := unix.SendmsgN(c.FD, part, rights, nil, unix.MSG_NOSIGNAL)
		if errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil {
			return err
		}
		data, fds = data[n:], fds[len(batch):]
	}
	return nil
}

// Receive returns the next message and its descriptors, which the caller closes.
func (c *Conn[Out, In]) Receive() (message In, fds []int, err error) {
	c.arrived = nil
	if message, err = readFrame[In](c); err != nil {
		CloseAll(c.arrived)
		return message, nil, err
	}
	return message, c.arrived, nil
}

// Read collects the descriptors that come with the bytes. It is for Receive.
func (c *Conn[Out, In]) Read(p []byte) (int, error) {
	var control [1024]byte // room for filesPerSend
	n, controlLen, flags, _, err := unix.Recvmsg(c.FD, p, control[:], unix.MSG_CMSG_CLOEXEC)
	if errors.Is(err, unix.EINTR) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:controlLen])
	for _, m := range messages {
		fds, _ := unix.ParseUnixRights(&m) // nothing else is enabled on the socket
		c.arrived = append(c.arrived, fds...)
	}
	switch {
	case err != nil:
		return 0, err
	case flags&unix.MSG_CTRUNC != 0:
		return 0, errors.New("descriptors were lost on the way; raise the limit on open files")
	case n == 0:
		return 0, io.EOF
	}
	return n, nil
}

// Close closes the socket. No Receive may be in progress.
func (c *Conn[Out, In]) Close() error {
	c.sending.Lock()
	defer c.sending.Unlock()
	c.closed = true
	return unix.Close(c.FD)
}

// CloseAll closes descriptors that were sent or received.
func CloseAll(fds []int) {
	for _, fd := range fds {
		_ = unix.Close(fd)
	}
}
