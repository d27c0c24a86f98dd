// Package web is the built-in agent's tools for the web: web_fetch and web_search.
//
// An address can carry data out, so every mode asks before an origin that policy does not list.
// Shield finds a credential in one only as it is written, not once it is encoded.
package web

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"cordon/internal/egress"
	"cordon/internal/shield"
	"cordon/internal/tools"
	"cordon/policy"
)

const (
	maxAddress = 4096 // a person must be able to read it
	maxBody    = 16 << 20
	bodyTime   = 2 * time.Minute
)

// Tools returns web_fetch and web_search, for one conversation. The caller closes the transport.
func Tools(transport *egress.Transport) []tools.Tool {
	return []tools.Tool{fetchTool(transport), searchTool(transport)}
}

// checkOutgoing refuses a text with a credential, even where policy lets the model read them.
func checkOutgoing(c *tools.Call, what, text string) error {
	if len(text) > maxAddress {
		return fmt.Errorf("the %s is longer than the limit of %d bytes", what, maxAddress)
	}
	// Escape by escape, so that one stray % does not spare the rest.
	text += "\n" + regexp.MustCompile(`%[[:xdigit:]]{2}`).ReplaceAllStringFunc(text, func(escape string) string {
		decoded, _ := url.PathUnescape(escape)
		return decoded
	})
	always := shield.New(policy.Shield{Mode: "off", BlockCredentials: true})
	for _, f := range slices.Concat(c.Screen().Check(text).Findings, always.Check(text).Findings) {
		if f.Kind == shield.Credential {
			return tools.Denied("the %s holds a credential (%s), so nothing was sent", what, f.Rule)
		}
	}
	return nil
}

// visit returns the action of contacting an address, unless policy forbids that.
func visit(ctx context.Context, client *egress.Client, verb string, u *url.URL) (origin string, a tools.Action, err error) {
	origin, listed, err := client.Judge(ctx, u)
	if a = (tools.Action{Summary: verb + " " + origin, Detail: u.String()}); !listed {
		a.Ask = origin + " is not in network.allowed_origins"
	}
	return origin, a, err
}

// download returns a whole body, and what is known of it.
func download(ctx context.Context, client *egress.Client, u *url.URL, accept string) ([]byte, *egress.Download, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	d, err := client.Get(ctx, u.String(), accept)
	if err != nil {
		return nil, nil, err
	}
	defer d.Close()
	// The clock starts only now, since the user may have been asked about a redirect.
	defer time.AfterFunc(bodyTime, func() { cancel(errors.New("it took longer than " + bodyTime.String())) }).Stop()
	var body []byte
	if d.Size <= maxBody {
		if body, err = io.ReadAll(io.LimitReader(d, maxBody+1)); err != nil {
			return nil, nil, fmt.Errorf("read the answer of %s: %w", d.URL.Host, err)
		}
	}
	if d.Size > maxBody || len(body) > maxBody {
		return nil, nil, fmt.Errorf("the answer of %s is larger than the limit of %d MiB; look for a smaller page", d.URL.Host, maxBody>>20)
	}
	return body, d, nil
}

// cut returns at most size bytes from the start of text. It ends at a line or a word where it can,
// so that no credential is split into two halves that Shield would pass.
func cut(text string, size int) string {
	if len(text) <= size {
		return text
	}
	for _, ends := range []string{"\n", " \t", `,"'<>`} {
		if i := strings.LastIndexAny(text[:size], ends); i >= size/2 {
			return text[:i+1]
		}
	}
	return strings.ToValidUTF8(text[:size], "")
}
