package egress

import (
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
)

// Download is the body of a successful answer. The caller closes it.
type Download struct {
	io.ReadCloser
	URL  *url.URL // after redirects; it may be signed, so do not show it
	Size int64    // as the server states it, or -1
	Type string   // its Content-Type, or ""
}

// StatusError is an answer other than 200.
type StatusError struct {
	Origin   string
	Status   int
	LoggedIn bool // the request that it answers had credentials
}

func (e *StatusError) Error() string {
	return fmt.Sprintf("%s answered %d %s", e.Origin, e.Status, http.StatusText(e.Status))
}

// Absent reports whether the server says that it has no such thing.
func (e *StatusError) Absent() bool {
	return e.Status == http.StatusNotFound || e.Status == http.StatusGone
}

// Unauthorized reports whether the server wants a login, or another one.
func (e *StatusError) Unauthorized() bool { return e.Status == http.StatusUnauthorized }

// Forbidden reports whether the server denies access.
func (e *StatusError) Forbidden() bool { return e.Status == http.StatusForbidden }

// Passing reports whether asking again may help.
func (e *StatusError) Passing() bool {
	return e.Status == http.StatusTooManyRequests || e.Status >= http.StatusInternalServerError
}

// WithPassword returns a Client whose Get logs in at the configured origins, and is anonymous at any other.
func (c *Client) WithPassword(user, password string) *Client {
	known := *c
	known.basic = "Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password))
	return &known
}

// Get downloads an address. accept is the media type to ask for, or "".
func (c *Client) Get(ctx context.Context, address, accept string) (*Download, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil { // it would quote the address
		return nil, refuse("an address is not a valid URL")
	}
	if accept != "" {
		request.Header.Set("Accept", accept)
	}
	if _, origin, err := canonical(request.URL); err == nil && c.basic != "" && slices.Contains(c.configured, origin) {
		request.Header.Set("Authorization", c.basic)
	}
	response, err := c.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	u := response.Request.URL
	if response.StatusCode != http.StatusOK {
		_ = response.Body.Close()
		return nil, &StatusError{u.Scheme + "://" + u.Host, response.StatusCode, response.Request.Header.Get("Authorization") != ""}
	}
	return &Download{response.Body, u, response.ContentLength, response.Header.Get("Content-Type")}, nil
}
