// Package dockerapi connects to a local Docker or Podman, and gives it Cordon's images.
//
// It believes the engine: whoever can use the same socket can change what the engine holds and reports.
package dockerapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"

	"github.com/docker/docker/api/types"

	"github.com/docker/docker/client"

	"cordon/internal/enginesocket"
)

// Client is a connection to an engine that has answered. The caller closes it.
type Client struct {
	*client.Client
	Socket string
	Podman bool // it accepts other mount options than Docker
}

// Connect finds the engine and agrees on an API version with it. It connects to nothing but a local Unix socket.
func Connect(ctx context.Context, endpoint Endpoint) (*Client, error) {
	socket, source, err := endpoint.Locate()
	if err != nil {
		return nil, err
	}
	api, err := client.NewClientWithOpts(client.WithHost("unix://"+socket), client.WithAPIVersionNegotiation(),
		client.WithDialContext(func(ctx context.Context, _, _ string) (net.Conn, error) { return enginesocket.Dial(ctx, socket) }))
	if err == nil {
		c := &Client{Client: api, Socket: socket}
		if err = c.greet(ctx); err == nil {
			return c, nil
		}
		_ = api.Close()
	}
	if socket == defaultSocket && errors.Is(err, fs.ErrNotExist) {
		if other := otherSocket(); other != "" {
			err = fmt.Errorf("%w (there is one at %s)", err, other)
		}
	}
	return nil, fmt.Errorf("connect to Docker at %s, from %s: %w", socket, source, err)
}

// greet pings without the library, which drops the one header that names Podman. Asking for its version takes long.
func (c *Client) greet(ctx context.Context) error {
	bounded, cancel := context.WithTimeout(ctx, enginesocket.Patience)
	defer cancel()
	request, err := http.NewRequestWithContext(bounded, http.MethodGet, "http://"+client.DummyHost+"/_ping", nil)
	if err != nil {
		return err
	}
	reply, err := c.HTTPClient().Do(request)
	if err != nil {
		return cmp.Or(ctx.Err(), enginesocket.Diagnose(c.Socket, err))
	}
	defer reply.Body.Close()
	version := reply.Header.Get("Api-Version")
	if version == "" {
		return errors.New("what answers there is not Docker or Podman; set execution.socket to the engine's socket")
	}
	c.Podman = reply.Header.Get("Libpod-Api-Version") != ""
	c.NegotiateAPIVersionPing(types.Ping{APIVersion: version})
	return nil
}

// Explain gives the cause and the fix if err says that the connection was lost. It returns any other error as it is.
func (c *Client) Explain(err error) error {
	if client.IsErrConnectionFailed(err) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, context.DeadlineExceeded) || errors.As(err, new(*net.OpError)) {
		return fmt.Errorf("lost Docker at %s: %w", c.Socket, enginesocket.Diagnose(c.Socket, err))
	}
	return err
}
