package initclient

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"cordon/internal/rawio"
)

// pipeSource lends a copy of what a pipe holds, and consumes that once the command has.
type pipeSource struct {
	pipe       *os.File
	copy       [2]int
	stop       int
	used, lent int64
}

func newPipeSource(f *os.File) (source, error) {
	p := &pipeSource{pipe: f}
	var err error
	if p.stop, err = unix.Eventfd(0, unix.EFD_CLOEXEC); err != nil {
		return nil, err
	}
	if err := unix.Pipe2(p.copy[:], unix.O_CLOEXEC); err != nil {
		return nil, errors.Join(err, unix.Close(p.stop))
	}
	return p, nil
}

func (p *pipeSource) next(buf []byte) (n int, lent bool, err error) {
	lent = p.used < exactInput
	rawio.Use(p.pipe, func(from int) {
		for ready(from, unix.POLLIN, p.stop) {
			var copied int64
			if !lent {
				n, err = unix.Read(from, buf)
			} else if copied, err = unix.Tee(from, p.copy[1], len(buf), unix.SPLICE_F_NONBLOCK); copied > 0 {
				n, err = unix.Read(p.copy[0], buf)
				p.lent = int64(n)
			}
			if !retry(err) {
				return
			}
		}
		err = nil
	})
	return max(0, n), lent, err
}

func (p *pipeSource) passed(n int) {
	rawio.Use(p.pipe, func(from int) { consume(from, min(int(p.lent), n)) })
	p.used, p.lent = p.used+int64(n), 0
}

func (p *pipeSource) end(fed <-chan error, taken int64) error {
	wake(p.stop)
	err := <-fed
	p.passed(int(taken - p.used))
	return errors.Join(err, unix.Close(p.stop), unix.Close(p.copy[0]), unix.Close(p.copy[1]))
}
