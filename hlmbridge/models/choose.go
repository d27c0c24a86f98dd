package models

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"cordon/internal/termtext"
)

const (
	configFile  = "config.json"
	indexSuffix = ".safetensors.index.json"
)

// What is taken beside the weights, where it exists. None of it is code.
var (
	settingFiles = []string{
		"tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "generation_config.json",
	}
	vocabularyFiles = []string{"vocab.json", "merges.txt", "vocab.txt", "tokenizer.model", "spiece.model"}
)

// isDocument reports whether a file is a licence or a model card, which no loader reads.
func isDocument(name string) bool {
	stem, suffix, _ := strings.Cut(strings.ToLower(name), ".")
	return slices.Contains([]string{"license", "licence", "notice", "readme", "use_policy"}, stem) && slices.Contains([]string{"", "md", "txt"}, suffix)
}

// Choice names a model's files, by their paths in its directory, where their own names do not tell.
type Choice struct{ Weights, Tokenizer string }

// plan is the files to install, in the order of their names. Its manifest has their sizes, but no hashes yet.
type plan struct {
	Manifest
	from   origin
	offers []offer
}

// choose picks the files that a loader needs, and the documents.
func choose(ctx context.Context, from origin, c Choice, r Release) (_ *plan, err error) {
	have := from.paths()
	weights, err := chooseWeights(have, cmp.Or(c.Weights, r.Weights))
	if err != nil {
		return nil, err
	}
	if _, err := from.describe(weights); err != nil {
		return nil, err
	}
	p := &plan{Manifest: Manifest{Version: manifestVersion, Format: HLM5, Weights: path.Base(weights)}, from: from}
	wanted, optional := []string{weights}, []string(nil)
	if strings.HasSuffix(weights, ".safetensors") || strings.HasSuffix(weights, indexSuffix) {
		p.Format, wanted, optional = Transformers, append(wanted, configFile), settingFiles
	}
	if strings.HasSuffix(weights, indexSuffix) {
		shards, err := readShards(ctx, from, weights)
		if err != nil {
			return nil, err
		}
		wanted = append(wanted, shards...)
	}
	if r.Format == HLM5Sharded && p.Format == Transformers {
		p.Format = HLM5Sharded
	}

	switch tokenizer := cmp.Or(c.Tokenizer, chooseTokenizer(have, r.Tokenizer)); {
	case tokenizer != "":
		p.Tokenizer, wanted = path.Base(tokenizer), append(wanted, tokenizer)
	case r.Tokenizer != "":
		return nil, fmt.Errorf("it has no %s; take that from models/tokenizers in the authors' source repository, put it beside the weights, and run `cordon hlm import`", r.Tokenizer)
	case p.Format == Transformers && slices.ContainsFunc(vocabularyFiles, func(name string) bool { return slices.Contains(have, name) }):
		optional = slices.Concat(optional, vocabularyFiles)
	default:
		return nil, errors.New("it has no tokenizer.json; give `cordon hlm import` the model's tokenizer with --tokenizer")
	}
	for _, name := range have {
		if slices.Contains(optional, name) || isDocument(name) {
			wanted = append(wanted, name)
		}
	}
	return p, p.take(wanted, r)
}

func (p *plan) take(paths []string, r Release) error {
	slices.SortFunc(paths, func(a, b string) int { return cmp.Or(cmp.Compare(path.Base(a), path.Base(b)), cmp.Compare(a, b)) })
	for _, at := range slices.Compact(paths) {
		name := path.Base(at)
		if !plainFile(name) || p.has(name) {
			return fmt.Errorf("%q cannot be installed under its own name; rename it", at)
		}
		o, err := p.from.describe(at)
		if err != nil {
			return err
		}
		if !p.holdsWeights(name) && o.size > maxSmall {
			return tooLarge(at)
		}
		if pinned, known := r.SHA256[name]; known {
			if o.sha256 != "" && o.sha256 != pinned {
				return fmt.Errorf("its %s is not the file that the authors published; give the commit of that release with --revision", name)
			}
			o.sha256 = pinned
		}
		p.offers, p.Files = append(p.offers, o), append(p.Files, File{Name: name, Size: o.size})
	}
	return nil
}

func chooseWeights(have []string, named string) (string, error) {
	matching := func(pattern string) []string {
		return slices.DeleteFunc(slices.Clone(have), func(name string) bool { ok, _ := path.Match(pattern, name); return !ok })
	}
	if strings.Contains(named, "/") {
		return "", errors.New("--weights takes the name of a file in the model's directory, without a path")
	} else if named != "" {
		return named, nil
	}
	for _, pattern := range []string{"model.safetensors", "*" + indexSuffix, "pytorch_model*.bin", "*.pt"} {
		switch found := matching(pattern); {
		case len(found) == 0:
		case strings.HasSuffix(pattern, ".bin"):
			return "", fmt.Errorf("its weights are pickled (%s), and Cordon takes a Hugging Face model only in safetensors; use a release in that form, or convert it with save_pretrained", found[0])
		case len(found) > 1:
			return "", fmt.Errorf("it holds several models (%s); choose one with `cordon hlm import --weights`", termtext.List(found))
		default:
			return found[0], nil
		}
	}
	return "", errors.New("it has no model.safetensors, index of shards or .pt checkpoint; name the directory that holds one, or the file with `cordon hlm import --weights`")
}

// chooseTokenizer looks below the top as well, where HLM5's authors keep theirs.
func chooseTokenizer(have []string, named string) string {
	names := []string{named}
	if named == "" {
		names = []string{"tokenizer.json", hlm5Tokenizer}
	}
	for _, name := range names {
		if slices.Contains(have, name) {
			return name
		} else if i := slices.IndexFunc(have, func(at string) bool { return path.Base(at) == name }); i >= 0 {
			return have[i]
		}
	}
	return ""
}

func readShards(ctx context.Context, from origin, index string) ([]string, error) {
	o, err := from.describe(index)
	if err != nil {
		return nil, err
	} else if o.size > maxSmall {
		return nil, tooLarge(index)
	}
	var data bytes.Buffer
	if _, err := o.copy(ctx, from, &data); err != nil {
		return nil, err
	}
	shards, err := parseIndex(data.Bytes())
	if err != nil {
		return nil, fmt.Errorf("%s is no usable index: %w; use the files of one release", index, err)
	}
	return shards, nil
}

// parseIndex returns the files that an index names, which all lie beside it.
func parseIndex(data []byte) ([]string, error) {
	var index struct {
		WeightMap map[string]string `json:"weight_map"`
	}
	if err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &index); err != nil {
		return nil, err
	}
	shards := slices.Compact(slices.Sorted(maps.Values(index.WeightMap)))
	if len(shards) == 0 || len(shards) > maxFiles {
		return nil, fmt.Errorf("its weight_map must name from 1 to %d files", maxFiles)
	}
	for _, name := range shards {
		if !plainFile(name) || !strings.HasSuffix(name, ".safetensors") {
			return nil, fmt.Errorf("it names %.80q, which is not a safetensors file beside it", name)
		}
	}
	return shards, nil
}
