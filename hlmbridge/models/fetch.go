package models

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"cordon/internal/egress"
)

const (
	defaultHub = "https://huggingface.co"
	maxListing = 16 << 20
)

// Remote is a model in a Hugging Face hub.
type Remote struct {
	Repository string // OWNER/NAME, or "" for the catalog's
	Revision   string // a full commit; optional where the catalog has hashes
	Endpoint   string // as in HF_ENDPOINT, or "" for the public hub
	Transport  *egress.Transport
}

// Check says why the name and r do not identify one model for good.
func (r Remote) Check(name string) error {
	release := releaseOf(name)
	wellFormed, _ := regexp.MatchString(`^\w[\w.-]{0,95}/\w[\w.-]{0,95}$`, cmp.Or(r.Repository, release.Repository))
	switch {
	case release.ID == "" && r.Repository == "":
		return fmt.Errorf("%q is not among the releases of `cordon hlm catalog`; for another model, give --repo and --revision", name)
	case release.ID != "" && r.Repository != "" && r.Repository != release.Repository:
		return fmt.Errorf("the name %s is reserved for the release in %s; choose another", name, release.Repository)
	case !wellFormed:
		return errors.New("--repo takes OWNER/NAME, such as distilbert/distilgpt2")
	case r.Revision == "" && release.SHA256 == nil:
		return fmt.Errorf("no hash of %s is known, so pin it: give --revision a full commit from the repository's history", name)
	case r.Revision != "" && !isHex(r.Revision, 40):
		return errors.New("--revision takes a full commit of 40 lower-case hexadecimal digits, since a branch or a tag can move")
	}
	return CheckName(name)
}

// Fetch downloads and installs a model. If it is installed already, it is verified, and nothing is contacted.
func (in Installer) Fetch(ctx context.Context, name string, r Remote) (Installation, error) {
	if err := r.Check(name); err != nil {
		return Installation{}, err
	}
	release := releaseOf(name)
	r.Repository, r.Endpoint = cmp.Or(r.Repository, release.Repository), strings.TrimRight(cmp.Or(r.Endpoint, defaultHub), "/")
	prepare := func() (*plan, error) {
		in.Progress("asking the hub", 0, 0)
		from := &hub{Remote: r, client: r.Transport.Downloads(r.Endpoint)}
		licence, err := from.ask(ctx, release.ID != "")
		if err != nil {
			return nil, err
		}
		p, err := choose(ctx, from, Choice{}, release)
		if err == nil {
			p.Source = Source{Repository: r.Repository, Revision: from.Revision, Licence: cmp.Or(release.Licence, licence)}
		}
		return p, err
	}
	result, err := in.install(ctx, name, prepare, func(m *Manifest) (bool, error) {
		// Opening it has compared it with the catalog's hashes.
		return release.SHA256 != nil || m.Source.Repository == r.Repository && m.Source.Revision == r.Revision, nil
	})
	if err != nil {
		err = fmt.Errorf("fetch %s: %w", r.Repository, err)
	}
	return result, err
}

// hub is one commit of a repository.
type hub struct {
	Remote
	client *egress.Client
	files  map[string]offer
}

// ask settles the commit, lists its files, and returns the licence that its card names.
func (h *hub) ask(ctx context.Context, recursive bool) (licence string, err error) {
	api := "/api/models/" + h.Repository
	data, err := h.read(ctx, api+"/revision/"+cmp.Or(h.Revision, "main"))
	if err != nil {
		return "", err
	}
	var info struct {
		SHA  string
		Tags []string
	}
	if json.Unmarshal(data, &info) != nil || !isHex(info.SHA, 40) || h.Revision != "" && info.SHA != h.Revision {
		return "", errors.New("the hub's answer does not describe that commit; check HF_ENDPOINT and --revision")
	}
	h.Revision = info.SHA
	if data, err = h.read(ctx, fmt.Sprintf("%s/tree/%s?recursive=%t", api, h.Revision, recursive)); err != nil {
		return "", err
	}
	if h.files, err = parseListing(data); err != nil {
		return "", fmt.Errorf("the hub's list of files cannot be used: %w; download the model with the hub's own client, and run `cordon hlm import`", err)
	}
	var named []string
	for _, tag := range info.Tags {
		if name, ok := strings.CutPrefix(tag, "license:"); ok {
			named = append(named, name)
		}
	}
	return fmt.Sprintf("%.200s", cmp.Or(strings.Join(named, ", "), "not stated")), nil
}

// parseListing returns the files, each with a hash. Git's own is all that the hub has for a small one.
func parseListing(data []byte) (map[string]offer, error) {
	var entries []struct {
		Type, Path, OID string
		Size            int64
		LFS             *struct{ OID string }
	}
	if err := json.Unmarshal(data, &entries); err != nil {
		return nil, err
	} else if len(entries) > maxFiles {
		return nil, fmt.Errorf("it has more than %d entries", maxFiles)
	}
	files := map[string]offer{}
	for _, e := range entries {
		if e.Type != "file" || slices.ContainsFunc(strings.Split(e.Path, "/"), func(name string) bool { return !plainFile(name) }) {
			continue
		}
		o := offer{path: e.Path, size: e.Size, blob: e.OID}
		if e.LFS != nil {
			o.blob, o.sha256 = "", e.LFS.OID
		}
		if e.Size < 0 || e.Size > 1<<50 || !isHex(o.blob, 40) && !isHex(o.sha256, 64) {
			return nil, fmt.Errorf("it gives no size and hash for %.80q, as when a model needs a login", e.Path)
		}
		files[e.Path] = o
	}
	return files, nil
}

func (h *hub) paths() []string { return slices.Sorted(maps.Keys(h.files)) }

func (h *hub) describe(path string) (offer, error) {
	o, listed := h.files[path]
	if !listed {
		return o, fmt.Errorf("commit %s has no %s; give another with --revision", h.Revision, path)
	}
	return o, nil
}

func (h *hub) open(ctx context.Context, path string) (io.ReadCloser, error) {
	return h.get(ctx, (&url.URL{Path: "/" + h.Repository + "/resolve/" + h.Revision + "/" + path}).EscapedPath())
}

func (h *hub) read(ctx context.Context, path string) ([]byte, error) {
	body, err := h.get(egress.WithLimit(ctx, maxListing), path)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return io.ReadAll(body)
}

func (h *hub) get(ctx context.Context, path string) (io.ReadCloser, error) {
	download, err := h.client.Get(ctx, h.Endpoint+path, "")
	switch status, answered := errors.AsType[*egress.StatusError](err); {
	case err == nil:
		return download, nil
	case !answered:
		return nil, err
	case status.Absent():
		return nil, fmt.Errorf("%w; check the repository and the revision", err)
	case status.Unauthorized() || status.Forbidden():
		return nil, fmt.Errorf("%w; check the repository's name; if it needs a login, download it with the hub's own client, and run `cordon hlm import`", err)
	}
	return nil, fmt.Errorf("%w; try again later", err)
}
