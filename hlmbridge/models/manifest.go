package models

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

const (
	manifestVersion = 1
	maxManifest     = 4 << 20
)

// Format says how a model is loaded.
type Format string

// The formats.
const (
	HLM5         Format = "hlm5"         // one PyTorch checkpoint, baseline or hybrid
	HLM5Sharded  Format = "hlm5-sharded" // HLM5 in safetensors, with config.json
	Transformers Format = "transformers" // a Hugging Face causal model in safetensors, with config.json
)

// Manifest records what was installed. File names hold no slash.
type Manifest struct {
	Version   int       `json:"version"`
	Name      string    `json:"name"`
	Format    Format    `json:"format"`
	Weights   string    `json:"weights"`   // the checkpoint, the one safetensors file, or the index of several
	Tokenizer string    `json:"tokenizer"` // the file for the tokenizers library, or "" if Transformers builds one from others
	Files     []File    `json:"files"`     // sorted by name
	Source    Source    `json:"source"`
	Installed time.Time `json:"installed"`
}

// File is one file of a model.
type File struct {
	Name   string `json:"name"`
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
}

// Source is where a model came from: a hub's repository, or a directory.
type Source struct {
	Repository string `json:"repository,omitempty"`
	Revision   string `json:"revision,omitempty"`
	Directory  string `json:"directory,omitempty"`
	Licence    string `json:"licence,omitempty"`
}

func (s Source) String() string {
	if s.Repository == "" {
		return s.Directory
	}
	return s.Repository + " at " + s.Revision
}

// Digest identifies the model by the files that are loaded, whatever its name, origin and documents.
func (m *Manifest) Digest() string {
	sum := sha256.New()
	fmt.Fprintf(sum, "%q %q\n", m.Weights, m.Tokenizer)
	for _, f := range m.Files {
		if !isDocument(f.Name) || f.Name == m.Weights || f.Name == m.Tokenizer {
			fmt.Fprintf(sum, "%q %d %s\n", f.Name, f.Size, f.SHA256)
		}
	}
	return "sha256:" + hex.EncodeToString(sum.Sum(nil))
}

// Size is the bytes in all the files.
func (m *Manifest) Size() (bytes int64) {
	for _, f := range m.Files {
		bytes += f.Size
	}
	return bytes
}

// WeightBytes is the bytes in the files that hold tensors.
func (m *Manifest) WeightBytes() (bytes int64) {
	for _, f := range m.Files {
		if m.holdsWeights(f.Name) {
			bytes += f.Size
		}
	}
	return bytes
}

func (m *Manifest) holdsWeights(name string) bool {
	return strings.HasSuffix(name, ".safetensors") || m.Format == HLM5 && name == m.Weights
}

func (m *Manifest) has(name string) bool {
	return slices.ContainsFunc(m.Files, func(f File) bool { return f.Name == name })
}

// errNewer marks a manifest that this Cordon must leave alone.
var errNewer = errors.New("upgrade Cordon")

func parseManifest(data []byte) (*Manifest, error) {
	var m Manifest
	err := json.Unmarshal(data, &m)
	switch {
	case m.Version > manifestVersion:
		return nil, fmt.Errorf("its manifest has version %d, and this Cordon reads version %d; %w", m.Version, manifestVersion, errNewer)
	case err != nil:
		return nil, fmt.Errorf("its manifest cannot be read: %w", err)
	case m.Version != manifestVersion || !slices.Contains([]Format{HLM5, HLM5Sharded, Transformers}, m.Format):
		return nil, errors.New("its manifest has no known version and format")
	case !m.has(m.Weights) || m.Tokenizer != "" && !m.has(m.Tokenizer):
		return nil, errors.New("its manifest lacks the weights or the tokenizer")
	}
	for i, f := range m.Files {
		if !plainFile(f.Name) || f.Size < 0 || !isHex(f.SHA256, 64) || i > 0 && m.Files[i-1].Name >= f.Name {
			return nil, fmt.Errorf("its manifest has a malformed entry for %q", f.Name)
		}
	}
	return &m, nil
}

func plainFile(name string) bool {
	return name != "" && name[0] != '.' && len(name) <= 255 && utf8.ValidString(name) && !strings.ContainsAny(name, "/\\\x00")
}

func isHex(s string, length int) bool {
	return len(s) == length && strings.Trim(s, "0123456789abcdef") == ""
}

// CheckName refuses what cannot name a model. Lower case keeps names apart on every file system.
func CheckName(name string) error {
	if ok, _ := regexp.MatchString(`^[a-z0-9][a-z0-9._-]{0,63}$`, name); !ok {
		return fmt.Errorf("%q cannot name a model; use up to 64 lower-case letters, digits, dots, hyphens and underscores, starting with a letter or a digit", name)
	}
	return nil
}
