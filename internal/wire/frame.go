package wire

import (
	"encoding/binary"
	"fmt"
	"io"
	"sync"

	"cordon/internal/flat"
)

// maxFrame is far above any Spec. It keeps stray text from being taken for a length.
const maxFrame = 256 << 20

func frame(message any) ([]byte, error) {
	data, err := flat.Append(make([]byte, 4, 512), message)
	if err == nil && len(data) > maxFrame {
		err = fmt.Errorf("a message of %d bytes is over the limit of %d", len(data), maxFrame)
	}
	binary.BigEndian.PutUint32(data, uint32(len(data)-4))
	return data, err
}

func readFrame[T any](r io.Reader) (message T, err error) {
	var header [4]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return message, err
	}
	size := binary.BigEndian.Uint32(header[:])
	if size > maxFrame {
		return message, flat.ErrMalformed
	}
	data := make([]byte, size)
	if _, err := io.ReadFull(r, data); err != nil {
		return message, err
	}
	return flat.Decode[T](data)
}

// Stream sends Out and receives In over a byte stream.
type Stream[Out, In any] struct {
	io.ReadWriteCloser
	sending sync.Mutex
}

// Send is safe for concurrent use.
func (s *Stream[Out, In]) Send(message Out) error {
	data, err := frame(message)
	if err != nil {
		return err
	}
	s.sending.Lock()
	defer s.sending.Unlock()
	_, err = s.Write(data)
	return err
}

// Receive returns the next message.
func (s *Stream[Out, In]) Receive() (In, error) { return readFrame[In](s) }
