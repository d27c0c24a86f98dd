package agent

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"cordon/internal/fileview"
	"cordon/internal/shield"
)

const (
	instructionsFile = "AGENTS.md"
	maxInstructions  = 64 << 10 // bytes, of all the files together
)

// Instructions is one AGENTS.md, as the model is shown it.
type Instructions struct{ Path, Text string }

// instructions reads the files from the top of the workspace down to dir, a path within it, as far as they fit in room bytes.
func instructions(files *fileview.View, dir string, screen *shield.Screen, room int64, notify func(string)) (found []Instructions) {
	paths := []string{filepath.Join(dir, instructionsFile)}
	for dir != "." {
		dir = filepath.Dir(dir)
		paths = append(paths, filepath.Join(dir, instructionsFile))
	}
	for _, path := range slices.Backward(paths) {
		text, err := readText(files, path, room)
		if errors.Is(err, fs.ErrNotExist) || !files.Role.Reads(path) || err == nil && text == "" {
			continue
		} else if err != nil {
			notify(fmt.Sprintf("%s is left out of the prompt: %v", path, err))
			text = fmt.Sprintf("%sThis file is left out: %v", fromCordon, err)
		}
		if verdict := screen.Check(text); verdict.Notice != "" {
			if notify(path + ": " + verdict.Notice); verdict.Withheld {
				text = ""
			}
			text += "\n" + fromCordon + verdict.Notice
		}
		found, room = append(found, Instructions{path, text}), max(0, room-int64(len(text)))
	}
	return found
}

func readText(files *fileview.View, path string, room int64) (string, error) {
	f, err := files.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	if f.Size > room {
		return "", fmt.Errorf("it has %d bytes, and there is room for %d", f.Size, room)
	}
	return ReadText(f.Reader())
}

// ReadText reads a task or a file of notes, however an editor saved it.
func ReadText(r io.Reader) (string, error) {
	data, err := io.ReadAll(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return "", err
	} else if !utf8.Valid(data) || slices.Contains(data, 0) {
		return "", errors.New("it is not UTF-8 text; save it as that")
	}
	return strings.TrimSpace(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))), nil
}
