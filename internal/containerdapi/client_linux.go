package containerdapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"time"

	"github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/defaults"
	"github.com/containerd/errdefs"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/status"

	"cordon/internal/enginesocket"
)

const (
	// DefaultSocket is where containerd listens unless it is told otherwise.
	DefaultSocket = defaults.DefaultAddress
	// Namespace keeps Cordon's images and containers apart from those of Docker and Kubernetes.
	Namespace = "cordon"
	// Snapshotter has the snapshots that Hold names.
	Snapshotter = defaults.DefaultSnapshotter
)

// Client is a connection to a containerd that has answered. The caller closes it.
type Client struct {
	*client.Client
	Socket string
}

// Connect connects to the Unix socket, or to DefaultSocket if that is empty.
func Connect(ctx context.Context, socket string) (*Client, error) {
	socket = strings.TrimPrefix(cmp.Or(socket, DefaultSocket), "unix://")
	if !filepath.IsAbs(socket) {
		return nil, fmt.Errorf("execution.socket names %q, which is not the absolute path of a local Unix socket; set it to containerd's", socket)
	}
	// The library's own dialer waits for a missing socket to appear.
	dial := grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return enginesocket.Dial(ctx, socket) })
	api, err := client.New(socket, client.WithDefaultNamespace(Namespace), client.WithExtraDialOpts([]grpc.DialOption{dial}))
	if err == nil {
		if err = greet(ctx, api, socket); err == nil {
			return &Client{api, socket}, nil
		}
		_ = api.Close()
	}
	return nil, fmt.Errorf("connect to containerd at %s: %w", socket, err)
}

func greet(ctx context.Context, api *client.Client, socket string) error {
	bounded, cancel := context.WithTimeout(ctx, enginesocket.Patience)
	defer cancel()
	// The library's own patience with a silent socket can end first, with an error that does not say so.
	if _, err := api.Version(bounded); err != nil {
		if deadline, _ := bounded.Deadline(); time.Until(deadline) < time.Second {
			err = context.DeadlineExceeded
		}
		return cmp.Or(ctx.Err(), enginesocket.Diagnose(socket, cmp.Or(bounded.Err(), err)))
	}
	return nil
}

// whileConnected ends the context when the connection breaks. The library takes a dead engine
// for a blob that another process is writing, and would wait for ever.
func (c *Client) whileConnected(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		if c.Conn().(*grpc.ClientConn).WaitForStateChange(ctx, connectivity.Ready) {
			cancel(fmt.Errorf("the connection broke: %w", errdefs.ErrUnavailable))
		}
	}()
	return ctx, func() { cancel(nil) }
}

// Explain gives the cause and the fix if err says that the connection was lost. It returns any other error as it is.
func (c *Client) Explain(err error) error {
	if errdefs.IsUnavailable(err) || status.Code(err) == codes.Unavailable || errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("lost containerd at %s: %w", c.Socket, enginesocket.Diagnose(c.Socket, err))
	}
	return err
}
