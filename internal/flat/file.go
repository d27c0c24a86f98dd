package flat

import (
	"fmt"
	"os"

	"cordon/internal/durable"
)

// DecodeVersioned decodes one byte, the version of the format, and then a value.
func DecodeVersioned[T any](data []byte, version byte) (value T, err error) {
	if len(data) == 0 {
		return value, ErrMalformed
	} else if data[0] > version {
		return value, fmt.Errorf("a newer Cordon wrote it (format %d); upgrade Cordon", data[0])
	}
	return Decode[T](data[1:])
}

// ReadFile is DecodeVersioned for a file.
func ReadFile[T any](path string, version byte) (value T, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return value, err
	}
	if value, err = DecodeVersioned[T](data, version); err != nil {
		err = fmt.Errorf("read %s: %w", path, err)
	}
	return value, err
}

// WriteFile stores a value for ReadFile. It is on disk, whole, when that returns.
func WriteFile(path string, version byte, value any) error {
	data, err := Append([]byte{version}, value)
	if err != nil {
		return err
	}
	return durable.WriteFile(path, data)
}
