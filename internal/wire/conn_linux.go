package wire

import (
	"bytes"
	"encoding/gob"
	"errors"
	"io"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

const filesPerSend = 200 // below the kernel's limit of 253

// Conn sends Out and receives In, with open files, over a Unix stream socket.
// Gob rather than JSON, because arguments and paths need not be UTF-8.
type Conn[Out, In any] struct {
	file *os.File
	raw  syscall.RawConn

	sending sync.Mutex
	out     bytes.Buffer
	encoder *gob.Encoder

	decoder *gob.Decoder
	arrived []int
	control []byte
}

type frame[T any] struct {
	Message T
	Files   int
}

// NewConn takes ownership of the socket fd.
func NewConn[Out, In any](fd int) (*Conn[Out, In], error) {
	if err := unix.SetNonblock(fd, true); err != nil {
		return nil, err
	}
	c := &Conn[Out, In]{file: os.NewFile(uintptr(fd), "box control"), control: make([]byte, unix.CmsgSpace(4*filesPerSend))}
	c.encoder, c.decoder = gob.NewEncoder(&c.out), gob.NewDecoder(c)
	var err error
	c.raw, err = c.file.SyscallConn()
	return c, err
}

// Send is safe for concurrent use. The caller keeps its descriptors.
func (c *Conn[Out, In]) Send(message Out, fds ...int) error {
	c.sending.Lock()
	defer c.sending.Unlock()
	c.out.Reset()
	if err := c.encoder.Encode(frame[Out]{message, len(fds)}); err != nil {
		return err
	}
	for c.out.Len() > 0 {
		data, batch := c.out.Bytes(), fds[:min(len(fds), filesPerSend)]
		if fds = fds[len(batch):]; len(fds) > 0 {
			data = data[:1] // every further batch needs a byte to travel with
		}
		var rights []byte
		if len(batch) > 0 {
			rights = unix.UnixRights(batch...)
		}
		var n int
		var sendErr error
		err := c.raw.Write(func(fd uintptr) bool {
			n, sendErr = unix.SendmsgN(int(fd), data, rights, nil, unix.MSG_NOSIGNAL)
			return sendErr != unix.EAGAIN
		})
		if err := errors.Join(err, sendErr); err != nil {
			return err
		}
		c.out.Next(n)
	}
	return nil
}

// Receive returns the next message and its descriptors, which the caller closes.
func (c *Conn[Out, In]) Receive() (In, []int, error) {
	var f frame[In]
	if err := c.decoder.Decode(&f); err != nil {
		return f.Message, nil, err
	}
	if f.Files < 0 || f.Files > len(c.arrived) {
		return f.Message, nil, errors.New("descriptors were lost on the way; raise the limit on open files")
	}
	fds := c.arrived[:f.Files:f.Files]
	c.arrived = c.arrived[f.Files:]
	return f.Message, fds, nil
}

// Read feeds the decoder, and collects the descriptors that come with the bytes.
func (c *Conn[Out, In]) Read(p []byte) (int, error) {
	var n, controlLen int
	var readErr error
	err := c.raw.Read(func(fd uintptr) bool {
		n, controlLen, _, _, readErr = unix.Recvmsg(int(fd), p, c.control, unix.MSG_CMSG_CLOEXEC)
		return readErr != unix.EAGAIN
	})
	if err := errors.Join(err, readErr); err != nil {
		return 0, err
	}
	messages, err := unix.ParseSocketControlMessage(c.control[:controlLen])
	if err != nil {
		return 0, err
	}
	for _, m := range messages {
		fds, err := unix.ParseUnixRights(&m)
		if err != nil {
			return 0, err
		}
		c.arrived = append(c.arrived, fds...)
	}
	if n == 0 {
		return 0, io.EOF
	}
	return n, nil
}

// Close closes the socket.
func (c *Conn[Out, In]) Close() error { return c.file.Close() }

// CloseAll closes descriptors that were sent or received.
func CloseAll(fds []int) {
	for _, fd := range fds {
		_ = unix.Close(fd)
	}
}
