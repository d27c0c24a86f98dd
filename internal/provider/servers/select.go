package servers

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/BurntSushi/toml"

	"cordon/internal/durable"
	"cordon/internal/flock"
	"cordon/internal/home"
	"cordon/internal/linkpath"
	"cordon/internal/rootfile"
	"cordon/internal/tomltext"
)

const maxConfig = 1 << 20

// Select stores an address as providers.ollama.base_url in the user's config.toml, and adds grant,
// unless it is "", to network.private_origins. The rest of the file stays as it is.
func Select(ctx context.Context, h home.Home, address, grant string) error {
	if err := h.Create(); err != nil {
		return err
	}
	lock, err := flock.Await(ctx, filepath.Join(h.Data, "config.lock"), flock.Exclusive)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := rewrite(h.ConfigFile(), address, grant); err != nil {
		fix := fmt.Sprintf("set base_url = %q under [providers.ollama] there", address)
		if grant != "" {
			fix += fmt.Sprintf(", and add %q to private_origins under [network]", grant)
		}
		return fmt.Errorf("change %s: %w; %s", h.ConfigFile(), err, fix)
	}
	return nil
}

func rewrite(file, address, grant string) error {
	file, _, err := linkpath.Resolve(file) // it may be a link into the user's collection of such files
	if err != nil {
		return err
	}
	data, err := rootfile.ReadPath(file, maxConfig)
	if err != nil && !rootfile.Absent(err) {
		return err
	}
	text, err := withServer(string(data), address, grant)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return err
	}
	return durable.WriteFile(file, []byte(text))
}

func withServer(text, address, grant string) (string, error) {
	text, err := set(text, toml.Key{"providers", "ollama", "base_url"}, func(string) string { return strconv.Quote(address) })
	if err != nil || grant == "" {
		return text, err
	}
	return set(text, toml.Key{"network", "private_origins"}, func(list string) string {
		rest := strings.TrimPrefix(list, "[")
		if strings.Trim(rest, " ]") == "" {
			return "[" + strconv.Quote(grant) + "]"
		}
		return "[" + strconv.Quote(grant) + ", " + rest
	})
}

var errInline = errors.New("the key belongs in a table that is written in braces")

// set gives a key the text that value makes of its present text, which is "" for a new key.
func set(text string, key toml.Key, value func(old string) string) (string, error) {
	_, marks, _, err := tomltext.Decode(text)
	if err != nil {
		return "", err
	}
	table, newline := key[:len(key)-1], "\n"
	if strings.Contains(text, "\r\n") {
		newline = "\r\n"
	}
	assignment := func(under toml.Key) string { return key[len(under):].String() + " = " + value("") }

	gap := ""
	if text != "" {
		gap = strings.Repeat(newline, 2-min(len(text)-len(strings.TrimRight(text, "\n")), 1))
	}
	edited := text + gap + "[" + table.String() + "]" + newline + assignment(table) + newline
	var header toml.Key
	for _, m := range marks {
		switch {
		case m.Header:
			if header = m.Key; slices.Equal(header, table) {
				end := m.End + strings.IndexAny(text[m.End:]+"\n", "\r\n")
				edited = text[:end] + newline + assignment(table) + text[end:]
			}
		case slices.Equal(m.Key, key):
			return text[:m.Value] + value(text[m.Value:m.End]) + text[m.End:], nil
		case startsWith(key, m.Key):
			return "", errInline
		case startsWith(m.Key, table) && len(header) < len(table): // dotted keys have made the table, so it cannot have a header
			edited = text[:m.Start] + assignment(header) + newline + text[m.Start:]
		}
	}
	_, _, _, err = tomltext.Decode(edited)
	return edited, err
}

func startsWith(key, start toml.Key) bool {
	return slices.Equal(key[:min(len(start), len(key))], start)
}
