package models

import (
	"maps"
	"os"
	"strings"
	"syscall"
	"testing"

	"cordon/internal/testenv/fixture"
)

// with changes files. An empty text leaves one out.
func with(base, changes files) files {
	changed := maps.Clone(base)
	maps.Copy(changed, changes)
	maps.DeleteFunc(changed, func(_, text string) bool { return text == "" })
	return changed
}

func TestImportTakesOnlyWhatIsNeeded(t *testing.T) {
	release, shards := publish(t), "a.safetensors b.safetensors config.json model"+indexSuffix+" tokenizer.json"
	for title, c := range map[string]struct {
		name, architecture string
		source             files
		choice             Choice
		format             Format
		kept               string
	}{
		"causal":          {"m", "gpt2", causal(), Choice{}, Transformers, causalKept},
		"older tokenizer": {"m", "gpt2", with(causal(), files{"tokenizer.json": "", "merges.txt": "a b"}), Choice{}, Transformers, "LICENSE config.json merges.txt model.safetensors vocab.json"},
		"causal shards":   {"m", "llama", sharded("b.safetensors"), Choice{}, Transformers, shards},
		"HLM5 shards":     {"m", "hlm5", sharded("b.safetensors"), Choice{}, HLM5Sharded, shards},
		"3B":              {"hlm5-3b", "hlm5", sharded("b.safetensors"), Choice{}, HLM5Sharded, shards},
		"release":         {"tiny", "hlm5", release, Choice{}, HLM5, hlm5Tokenizer + " tiny.pt"},
		"checkpoint":      {"m", "hlm5", files{"a.pt": "trunk", "tokenizer.json": "tokens"}, Choice{}, HLM5, "a.pt tokenizer.json"},
		"chosen":          {"m", "hlm5", with(release, files{"sub/t.json": "mine"}), Choice{"hybrid.pt", "sub/t.json"}, HLM5, "hybrid.pt t.json"},
	} {
		t.Run(title, func(t *testing.T) {
			l := newLab(t)
			l.architecture = c.architecture
			source := l.write("source", c.source)
			_, err := l.importFrom(c.name, source, c.choice)
			l.must(err)
			for name, text := range c.source {
				if data, _ := os.ReadFile(source + "/" + name); string(data) != text {
					t.Errorf("the source's %s has changed", name)
				}
				l.must(os.Truncate(source+"/"+name, 0)) // a hard link would show
			}
			l.holds(c.name, c.format, c.kept)
		})
	}
}

func TestImportRefusals(t *testing.T) {
	release := publish(t)
	for want, c := range map[string]struct {
		name   string
		source files
	}{
		"pickled (pytorch_model.bin)":         {"m", with(causal(), files{"model.safetensors": "", "optimizer.pt": "state"})},
		"no model.safetensors":                {"m", files{"notes.txt": "text"}},
		"no config.json":                      {"m", with(causal(), files{"config.json": ""})},
		"no tokenizer.json":                   {"m", files{"a.pt": "trunk"}},
		"several models (hybrid.pt, tiny.pt)": {"m", release},
		"git lfs pull":                        {"m", with(causal(), files{"model.safetensors": "version https://git-lfs.github.com/spec/v1\n"})},
		"no gone.safetensors":                 {"m", sharded("gone.safetensors")},
		`"../b.safetensors", which is not`:    {"m", sharded("../b.safetensors")},
		`"tokenizer.json", which is not`:      {"m", sharded("tokenizer.json")},
		"tiny.pt has the SHA-256":             {"tiny", with(release, files{"tiny.pt": "trank"})},
		"no " + hlm5Tokenizer:                 {"tiny", files{"tiny.pt": "trunk", "tokenizer.json": "tokens"}},
		"no tiny.pt":                          {"tiny", causal()},
		"not those of the release hlm5-3b":    {"hlm5-3b", causal()},
		`"../m" cannot name`:                  {"../m", causal()},
		`".work" cannot name`:                 {".work", causal()},
	} {
		t.Run(want, func(t *testing.T) {
			l := newLab(t)
			_, err := l.importFrom(c.name, l.write("source", c.source), Choice{})
			l.refused(err, want)
		})
	}
	l := newLab(t)
	source := l.write("source", causal())
	l.must(os.Truncate(source+"/LICENSE", maxSmall+1))
	_, err := l.importFrom("m", source, Choice{})
	l.refused(err, "LICENSE is over the limit")
	l.must(os.Remove(source + "/LICENSE"))
	l.must(syscall.Mkfifo(source+"/LICENSE", 0o644))
	_, err = l.importFrom("m", source, Choice{})
	l.refused(err, "not a regular file")
}

func TestImportFollowsTheLinksOfAHubCache(t *testing.T) {
	for _, top := range []string{"cache", "work/cache"} {
		l := newLab(t)
		l.write(top+"/blobs", causal())
		snapshot := l.write(top+"/snapshots/abc", files{".keep": ""})
		for name := range strings.FieldsSeq(causalKept) {
			l.must(os.Symlink("../../blobs/"+name, snapshot+"/"+name))
		}
		_, err := l.importFrom("m", snapshot, Choice{})
		l.must(err)
		l.holds("m", Transformers, causalKept)
	}
}

func TestImportReadsAWorkspaceAsAStepWould(t *testing.T) {
	l := newLab(t)
	l.write("", files{"private": "mine", "work/.env": "KEY=1"})
	source := l.write("work/model", with(causal(), files{"LICENSE": ""}))
	l.must(os.Symlink(source, l.dir+"/alias"))
	for _, target := range []string{l.dir + "/private", "../.env"} {
		l.must(os.Symlink(target, source+"/LICENSE"))
		for _, dir := range []string{source, l.dir + "/alias"} {
			_, err := l.importFrom("m", dir, Choice{})
			l.refused(err, "a step may have arranged that")
		}
		l.must(os.Remove(source + "/LICENSE"))
	}
	l.must(os.Symlink(l.write("elsewhere", causal()), l.dir+"/work/link"))
	_, err := l.importFrom("m", l.dir+"/work/link", Choice{})
	l.refused(err, "a step may have arranged that")
	_, err = l.importFrom("m", l.dir+"/alias", Choice{})
	l.must(err)
}

func TestImportNeverOverwrites(t *testing.T) {
	l := newLab(t)
	first, err := l.importFrom("m", l.write("a", causal()), Choice{})
	l.must(err)
	l.examine = func() error { t.Error("it was installed again"); return nil }
	again, err := l.importFrom("m", l.write("b", with(causal(), files{"README.md": "card"})), Choice{})
	if l.must(err); first.Reused || !again.Reused || again.Summary != first.Summary {
		t.Errorf("first %+v, then %+v", first, again)
	}
	_, err = l.importFrom("m", l.write("c", with(causal(), files{"model.safetensors": "Tensors"})), Choice{})
	fixture.Fails(t, err, "the name m is taken", "cordon hlm remove m")
	l.holds("m", Transformers, causalKept)

	l.write("home/models/m/files", files{"config.json": "[]"})
	_, err = l.importFrom("m", l.dir+"/a", Choice{})
	fixture.Fails(t, err, "damaged", "config.json")
}
