// Package mcpserver serves a tools.Session over the Model Context Protocol, on a pair of streams.
//
// The client is trusted to speak for the user when it is asked for their word. Its model is not trusted at all.
package mcpserver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"cordon/internal/release"
	"cordon/internal/tools"
)

// mostCalls is how many may run or wait for an answer at once.
const mostCalls = 64

// lastWords is how long the end waits for a client to read its results. One that has stopped never will.
const lastWords = 2 * time.Second

type server struct {
	session *tools.Session
	notify  func(string)
	ctx     context.Context // ends every call

	mu      sync.Mutex
	closed  bool
	running int
	parked  map[string]*call // by the state that the client must send back
	idle    sync.WaitGroup
}

// Options describe a server. All are required.
type Options struct {
	Session      *tools.Session
	Instructions string
	In           io.Reader
	Out          io.Writer
	Notify       func(notice string) // for the client's log
}

// Serve returns when the input or ctx ends, once every call has been cancelled and recorded.
func Serve(ctx context.Context, o Options) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	s := &server{session: o.Session, notify: o.Notify, ctx: ctx, parked: map[string]*call{}}
	sdk := mcp.NewServer(&mcp.Implementation{Name: "cordon", Title: "Cordon", Version: release.Version}, &mcp.ServerOptions{
		Instructions: o.Instructions, Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}},
	})
	sdk.AddReceivingMiddleware(s.recordUnknown)
	for _, t := range o.Session.Tools() {
		sdk.AddTool(&mcp.Tool{
			Name: t.Name, Title: t.Title, Description: t.Description, InputSchema: t.Input, OutputSchema: t.Output,
			Annotations: &mcp.ToolAnnotations{
				Title: t.Title, ReadOnlyHint: t.ReadOnly, DestructiveHint: &t.Destructive, IdempotentHint: t.Idempotent, OpenWorldHint: &t.OpenWorld,
			},
		}, s.handle)
	}

	out := &lineWriter{to: o.Out}
	messages, feed := io.Pipe()
	go func() {
		feed.CloseWithError(admit(o.In, feed, out))
	}()
	failed := make(chan error, 1)
	go func() {
		defer stop()
		defer close(failed)
		err := sdk.Run(ctx, &mcp.IOTransport{Reader: watchedReader{messages, stop}, Writer: out, MaxLineLength: -1})
		if err != nil && ctx.Err() == nil && !errors.Is(err, io.EOF) {
			failed <- fmt.Errorf("talk to the MCP client: %w", err)
		}
	}()
	<-ctx.Done()
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	s.idle.Wait()
	select {
	case err := <-failed:
		return err
	case <-time.After(lastWords):
		return nil
	}
}

// Decline answers every request with why there is no session, until the input or ctx ends.
// Of a server that only exits, a client tells its user no more than that.
func Decline(ctx context.Context, in io.Reader, out io.Writer, why string) {
	ctx, stop := context.WithCancel(ctx)
	go func() {
		defer stop()
		_ = admit(in, declining{out, why}, out) // the caller has a better error
	}()
	<-ctx.Done()
}

// declining stands in for the SDK.
type declining struct {
	client io.Writer
	why    string
}

func (d declining) Write(line []byte) (int, error) {
	message, err := jsonrpc.DecodeMessage(line)
	if request, ok := message.(*jsonrpc.Request); ok && request.IsCall() {
		var reply []byte
		if reply, err = jsonrpc.EncodeMessage(&jsonrpc.Response{ID: request.ID, Error: &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: d.why}}); err == nil {
			_, err = d.client.Write(append(reply, '\n'))
		}
	}
	return len(line), err
}

// watchedReader cancels the calls when the input ends. The SDK would wait for them.
type watchedReader struct {
	io.ReadCloser
	ended func()
}

func (w watchedReader) Read(p []byte) (int, error) {
	n, err := w.ReadCloser.Read(p)
	if err != nil {
		w.ended()
	}
	return n, err
}
