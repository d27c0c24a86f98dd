package fetch

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
)

const maxIncluded = 32 // files that one requirements file may bring in

// errNoHashes means that a requirements file is no lockfile. Many projects have one beside their real lockfile.
var errNoHashes = errors.New("it has no hashes; add them with `pip-compile --generate-hashes` or `uv export`")

var (
	comment     = regexp.MustCompile(`(^|\s)#.*`)
	includeLine = regexp.MustCompile(`^(?:-r\s*|--requirement[=\s]\s*)["']?([^"']+)["']?$`)
	pinned      = regexp.MustCompile(`^([\w.-]+)\s*(?:\[[^\]]*\])?\s*\(?\s*===?\s*([\w.+!-]+)\s*\)?\s*(?:;|\s--|$)`)
	hashOption  = regexp.MustCompile(`\s--hash[=\s]\s*["']?(\w+:\w+)`)
	localPath   = regexp.MustCompile(`^(?:-e\s*|--editable[=\s]\s*)?(?:[./]|file:)`)
)

func (f *fetcher) planRequirements(path string, data []byte) (p plan, err error) {
	target, room := f.target(path), int64(maxLockfile-len(data))
	seen, hashed := map[string]bool{path: true}, false
	var index string
	var read func(path string, data []byte) error
	read = func(path string, data []byte) error {
		content, err := text(data)
		if err != nil || strings.Contains(content, "\x00") {
			return fmt.Errorf("%s is not text; save it as UTF-8", path)
		}
		if match := indexURLLine.FindStringSubmatch(content); match != nil {
			index = match[1]
		}
		for _, l := range logicalLines(content) {
			where := fmt.Sprintf("%s:%d", path, l.number)
			hashed = hashed || strings.Contains(l.text, "--hash")
			include := includeLine.FindStringSubmatch(l.text)
			if include == nil {
				p.addRequirement(f, where, l.text, index, target)
				continue
			}
			next := filepath.Join(filepath.Dir(path), include[1])
			if seen[next] {
				continue
			}
			if seen[next] = true; len(seen) > maxIncluded || filepath.IsAbs(include[1]) || strings.Contains(include[1], "://") {
				return fmt.Errorf("%s: only up to %d files can be included, by relative paths in the workspace; merge them", where, maxIncluded)
			}
			data, err := f.readFile(next, room)
			if err != nil {
				return fmt.Errorf("%s: %w", where, err)
			}
			room -= int64(len(data))
			if err := read(next, data); err != nil {
				return err
			}
		}
		return nil
	}
	if err = read(path, data); err == nil && !hashed {
		err = errNoHashes
	}
	return p, err
}

// addRequirement shows nothing of a line that it cannot use, since that may hold a secret.
func (p *plan) addRequirement(f *fetcher, where, line, index string, target pythonTarget) {
	switch match := pinned.FindStringSubmatch(line); {
	case localPath.MatchString(line):
	case strings.HasPrefix(line, "--hash"):
		p.skip(where, `this hash belongs to no requirement; end the line before it with \ and nothing after that`)
	case strings.HasPrefix(line, "-") && !strings.HasPrefix(line, "-e") && !strings.HasPrefix(line, "--editable"):
		// An option for the installer. One that names an index cannot have it contacted.
	case match == nil:
		p.skip(where, "it is not NAME==VERSION with hashes; lock it, as `pip-compile --generate-hashes` and `uv export` do")
	default:
		r := release{name: match[1], version: match[2], source: index}
		for _, hash := range hashOption.FindAllStringSubmatch(line, -1) {
			r.accept(hash[1])
		}
		p.addRelease(f, r, target)
	}
}

type logicalLine struct {
	number int
	text   string
}

// logicalLines joins continued lines and drops comments and blank lines, as pip does.
func logicalLines(content string) (lines []logicalLine) {
	var joined strings.Builder
	first := 1
	for i, line := range strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(content)+"\n", "\n") {
		if strings.HasPrefix(strings.TrimSpace(line), "#") {
			line = ""
		}
		line, continued := strings.CutSuffix(line, `\`)
		if joined.WriteString(line); continued {
			continue
		}
		if text := strings.TrimSpace(comment.ReplaceAllString(joined.String(), "")); text != "" {
			lines = append(lines, logicalLine{first, text})
		}
		joined.Reset()
		first = i + 2
	}
	return lines
}
