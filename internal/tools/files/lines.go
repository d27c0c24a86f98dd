package files

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"cordon/internal/fileview"
	"cordon/internal/shield"
)

const bom = "\ufeff"

var errBinary = errors.New("it holds zero bytes, so it is binary, or text in UTF-16")

// line is one line of a file, valid until the next.
type line struct {
	number int
	text   []byte // without its ending, or a byte order mark
	crlf   bool
	secret bool // it is part of a private key that Shield withholds
}

// lineReader reads one file after another, in memory that only the longest line decides.
type lineReader struct {
	screen *shield.Screen
	buffer []byte
}

func (r *lineReader) each(ctx context.Context, f *fileview.File, visit func(line) error) error {
	if r.buffer == nil {
		r.buffer = make([]byte, 64<<10)
	}
	content := f.Reader()
	n, err := content.ReadAt(r.buffer[:8<<10], 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	} else if bytes.IndexByte(r.buffer[:n], 0) >= 0 {
		return errBinary
	} else if bytes.HasPrefix(r.buffer[:n], []byte(bom)) {
		_, _ = content.Seek(int64(len(bom)), io.SeekStart)
	}
	var l line
	scanner := bufio.NewScanner(content)
	scanner.Buffer(r.buffer, fileview.MaxSize)
	scanner.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		advance, text, err := bufio.ScanLines(data, atEOF)
		l.crlf = advance == len(text)+len("\r\n")
		return advance, text, err
	})
	key := keyBlock{screen: r.screen}
	for scanner.Scan() {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		l.number, l.text = l.number+1, scanner.Bytes()
		l.secret = key.holds(l.text)
		if err := visit(l); err != nil {
			return err
		}
	}
	if errors.Is(scanner.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d: %w", l.number+1, fileview.ErrTooLarge)
	}
	return scanner.Err()
}

// keyBlock follows a private key from its header on. Shield knows one by its ends, which a page or a match may lack.
type keyBlock struct {
	screen    *shield.Screen
	start     string // the header and the lines after it, until Shield has judged them
	left      int    // lines
	confirmed bool
}

func (k *keyBlock) holds(text []byte) (secret bool) {
	const toConfirm, longestKey, enough = 8, 400, 1024
	if k.left > 0 && !k.confirmed {
		k.start += "\n" + string(text[:min(len(text), enough)])
		if k.confirmed = k.screen.Check(k.start).Withheld; k.confirmed {
			k.left = longestKey
		}
	}
	secret, k.left = k.left > 0 && k.confirmed, k.left-1
	if !bytes.Contains(text, []byte("PRIVATE KEY")) {
		return secret
	}
	if begin := bytes.LastIndex(text, []byte("-----BEGIN")); begin > bytes.LastIndex(text, []byte("-----END")) {
		*k = keyBlock{k.screen, string(text[begin:min(len(text), begin+enough)]), toConfirm, false}
		if k.confirmed = k.screen.Check(k.start).Withheld; k.confirmed {
			k.left = longestKey
		}
	} else {
		k.left = 0
	}
	return secret
}

// excerpt returns at most size bytes of a line from start on, and marks each cut.
// It reports false if a cut may keep Shield from knowing a credential.
func excerpt(screen *shield.Screen, text []byte, start, size int) (string, bool) {
	if len(text) <= size {
		return strings.ToValidUTF8(string(text), "\ufffd"), true
	}
	const margin = 16 << 10 // more than any key
	end := min(start+size, len(text))
	if screen.Check(string(text[max(start-margin, 0):min(end+margin, len(text))])).Withheld {
		return "", false
	}
	shown := strings.ToValidUTF8(string(text[start:end]), "")
	if start > 0 {
		shown = "…" + shown
	}
	if end < len(text) {
		shown += "…"
	}
	return shown, true
}
