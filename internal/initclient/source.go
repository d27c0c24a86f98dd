package initclient

import (
	"errors"
	"io"
	"io/fs"
	"os"
)

// source is a command's input on its way into a byte stream.
type source interface {
	// next returns some bytes, or none at the end. Lent ones are still the source's until passed is called.
	next(buf []byte) (n int, lent bool, err error)
	passed(n int)
	// end leaves the source as if only taken bytes had been read. fed says how the calls to next ended.
	end(fed <-chan error, taken int64) error
}

func newSource(r io.Reader) (source, error) {
	switch f, kind := inputKind(r); kind {
	case 0:
		start, err := f.Seek(0, io.SeekCurrent)
		return fileSource{readerSource{f}, f, start}, err
	case fs.ModeNamedPipe:
		return newPipeSource(f)
	}
	return readerSource{r}, nil
}

// readerSource cannot take anything back, and a read of it may never return.
type readerSource struct{ io.Reader }

func (r readerSource) next(buf []byte) (int, bool, error) {
	n, err := io.ReadAtLeast(r, buf, 1)
	return n, false, err
}

func (readerSource) passed(int)                    {}
func (readerSource) end(<-chan error, int64) error { return nil }

type fileSource struct {
	readerSource
	file  *os.File
	start int64
}

func (f fileSource) end(fed <-chan error, taken int64) error {
	readErr := <-fed
	_, err := f.file.Seek(f.start+taken, io.SeekStart)
	return errors.Join(readErr, err)
}
