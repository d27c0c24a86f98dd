package models

import (
	"fmt"
	"slices"
	"strings"
)

const (
	hlm5Licence   = "Business Source License 1.1: research, education, personal use and evaluation, and no commercial use"
	hlm5Tokenizer = "fineweb-65536-compat.json"
	tokenizerHash = "15993635191a1c5f1a5dc7aeaacbdf9a44a45d90abef954fc77b686f4fbbe588"
)

// Release is a published model. Its id is reserved for it.
type Release struct {
	ID          string `json:"id"`
	Description string `json:"description"`
	Repository  string `json:"repository"`
	Licence     string `json:"licence"`
	About       string `json:"approximate_size"`
	Format      Format `json:"format"`
	Weights     string `json:"weights,omitempty"`
	Tokenizer   string `json:"tokenizer,omitempty"`
	// SHA256 is by file, as the authors publish it. Without it, fetching needs a commit.
	SHA256 map[string]string `json:"sha256,omitempty"`
}

var releases = []Release{
	trunk("hlm5-1b", "HLM5 1B, the baseline", "hlm5_lm_baseline_fineweb_g3_final.pt", "3e1c94d28125c2f86f3eeca030db3610f2fa679512c29c6b6608b24fc363e0f1"),
	trunk("hlm5-1b-hybrid", "HLM5 1B with a trained memory layer", "hlm5_lm_hybrid_fineweb_g3_final.pt", "16b14b294514d4af938c1aa50d3a4cf8f49d6aeeea742a5d6ff87c61c80865bb"),
	{ID: "hlm5-3b", Description: "HLM5 3B, for inference only", Repository: "qriton/hlm5-3b-base", Licence: hlm5Licence, About: "10.8 GB", Format: HLM5Sharded},
}

func trunk(id, description, weights, hash string) Release {
	return Release{
		ID: id, Description: description, Repository: "qriton/hlm5-1b-trunk", Licence: hlm5Licence, About: "4.2 GB", Format: HLM5,
		Weights: weights, Tokenizer: hlm5Tokenizer, SHA256: map[string]string{weights: hash, hlm5Tokenizer: tokenizerHash},
	}
}

// releaseOf returns the zero Release for a name that the catalog lacks.
func releaseOf(name string) Release {
	if i := slices.IndexFunc(releases, func(r Release) bool { return r.ID == name }); i >= 0 {
		return releases[i]
	}
	return Release{}
}

// admits says why m is not this release.
func (r Release) admits(m *Manifest) error {
	if r.ID != "" && m.Format != r.Format || r.SHA256 != nil && (m.Weights != r.Weights || m.Tokenizer != r.Tokenizer) {
		return fmt.Errorf("its files are not those of the release %s", r.ID)
	}
	for _, f := range m.Files {
		if want, pinned := r.SHA256[f.Name]; pinned && f.SHA256 != want {
			return fmt.Errorf("%s is not the file of the release %s", f.Name, r.ID)
		}
	}
	return nil
}

// Unsupported is a model of the same authors that no workbench can load.
type Unsupported struct {
	Task   string `json:"task"`
	Reason string `json:"reason"`
}

// Catalog is what can be installed, and what is.
type Catalog struct {
	Releases    []Release     `json:"releases"`
	Unsupported []Unsupported `json:"unsupported"`
	Installed   []Summary     `json:"installed"`
}

// Catalog reads only manifests.
func (s Store) Catalog() (Catalog, error) {
	installed, err := s.List()
	return Catalog{Releases: releases, Installed: installed, Unsupported: []Unsupported{
		{"gesture recognition", "it reads sensor data, not text"},
		{"activity recognition", "it reads sensor data, not text"},
		{"audio classification", "it reads sound, not text"},
		{"CIFAR-10 classification", "it reads images, not text"},
		{"ModelNet10 classification", "it reads 3D shapes, not text"},
	}}, err
}

// Text is the catalog for a person.
func (c Catalog) Text() string {
	var text strings.Builder
	fmt.Fprintf(&text, "Releases (%s)\n", hlm5Licence)
	for _, r := range c.Releases {
		fmt.Fprintf(&text, "  %-15s about %-8s %-22s %s", r.ID, r.About, r.Repository, r.Description)
		if r.SHA256 == nil {
			text.WriteString("; needs --revision")
		}
		text.WriteString("\n")
	}
	text.WriteString("\nThe same authors' other models, which are not supported\n")
	for _, u := range c.Unsupported {
		fmt.Fprintf(&text, "  %-26s %s\n", u.Task, u.Reason)
	}
	text.WriteString("\nInstalled, by their manifests\n")
	for _, m := range c.Installed {
		fmt.Fprintf(&text, "  %s\n", m.line())
	}
	if len(c.Installed) == 0 {
		text.WriteString("  none; `cordon hlm fetch` and `cordon hlm import` also take a Hugging Face causal model\n")
	}
	return text.String()
}
