//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// mcp times a whole call as a client sees it. The first one, which opens the box and takes the checkpoint, is not counted.
func (l *lab) mcp() ([]row, error) {
	ctx := context.Background()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "bench"}, nil).Connect(ctx, &mcp.CommandTransport{Command: l.command("small", "home", "cordon", "mcp")}, nil)
	if err != nil {
		return nil, err
	}
	const call, run = "MCP shell call of true", "run -- true"
	medians, err := race(10, contender{call, 30, func() error {
		result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: "shell", Arguments: map[string]string{"command": "true"}})
		if err == nil && result.IsError {
			err = fmt.Errorf("%v", result.Content[0])
		}
		return err
	}}, contender{run, 30, func() error { return l.command("small", "home", "cordon", "run", "--", "true").Run() }})
	return []row{{call, run, medians[call], medians[run], "ms", 1}}, errors.Join(err, session.Close())
}
