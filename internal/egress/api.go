package egress

import (
	"bytes"
	"context"
	"io"
	"mime"
	"net/http"
	"strconv"
	"time"
)

const maxComplaint = 64 << 10

// API is a Client in the form that an SDK takes. Whatever is not a success comes back as an error,
// so that every service's failures look alike.
type API struct {
	Client *Client
	// Events expects server-sent events, so that a page or a whole document is a failure too.
	Events bool
}

// APIError is a service's answer that is not what was asked for.
type APIError struct {
	StatusError
	Body       []byte        // its start; it may echo a credential
	RetryAfter time.Duration // negative if the service names no wait
}

// Do sends a request. The caller closes the answer's body.
func (a API) Do(request *http.Request) (*http.Response, error) {
	response, err := a.Client.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	kind, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	if response.StatusCode == http.StatusOK && kind != "text/html" && (!a.Events || kind != "application/json") {
		return response, nil
	}
	defer response.Body.Close()
	failure := &APIError{StatusError: StatusError{Status: response.StatusCode}, RetryAfter: retryAfter(response.Header)}
	_, failure.Origin, _ = canonical(request.URL)
	failure.Body, _ = io.ReadAll(io.LimitReader(response.Body, maxComplaint)) // the status stands without it
	return nil, failure
}

// Send posts a JSON document, or with none gets the address. The caller closes the answer.
func (a API) Send(ctx context.Context, address string, document []byte) (io.ReadCloser, error) {
	method := http.MethodGet
	if document != nil {
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(document))
	if err != nil {
		return nil, err
	}
	if document != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	response, err := a.Do(request)
	if err != nil {
		return nil, err
	}
	return response.Body, nil
}

func retryAfter(header http.Header) time.Duration {
	const most = float64(365 * 24 * time.Hour)
	if ms, err := strconv.ParseFloat(header.Get("Retry-After-Ms"), 64); err == nil && ms >= 0 {
		return time.Duration(min(ms*float64(time.Millisecond), most))
	}
	if seconds, err := strconv.ParseFloat(header.Get("Retry-After"), 64); err == nil && seconds >= 0 {
		return time.Duration(min(seconds*float64(time.Second), most))
	}
	if at, err := http.ParseTime(header.Get("Retry-After")); err == nil {
		return max(time.Until(at), 0)
	}
	return -1
}
