package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/rogpeppe/go-internal/testscript"

	"cordon/internal/testenv"
)

// mcpClient is a script's connection to `cordon mcp`.
type mcpClient struct {
	*mcp.ClientSession
	server  *exec.Cmd
	answers chan bool
	asked   strings.Builder
}

var mcpClients sync.Map // by script

func clientOf(ts *testscript.TestScript) *mcpClient {
	c, found := mcpClients.Load(ts)
	if !found {
		ts.Fatalf("no server is running")
	}
	return c.(*mcpClient)
}

// mcpCommand is `mcp start|start-asking FLAG...`, `mcp answer yes|no...`, `mcp tools`, `mcp stop` and `mcp kill`.
// The server's stderr goes to $WORK/mcp.log. A question with no answer ready fails the call.
func mcpCommand(ts *testscript.TestScript, _ bool, args []string) {
	switch args[0] {
	case "tools":
		for tool, err := range clientOf(ts).Tools(context.Background(), nil) {
			ts.Check(err)
			fmt.Fprintln(ts.Stdout(), tool.Name)
		}
	case "answer":
		for _, word := range args[1:] {
			clientOf(ts).answers <- word == "yes"
		}
	case "stop":
		ts.Check(clientOf(ts).Close())
	case "kill":
		ts.Check(clientOf(ts).server.Process.Kill())
		_ = clientOf(ts).Close()
	default:
		c := &mcpClient{server: exec.Command(filepath.Join(testenv.Bin(), "cordon"), append([]string{"mcp"}, args[1:]...)...), answers: make(chan bool, 8)}
		for _, name := range []string{"PATH", "HOME", "CORDON_HOME", "CORDON_POLICY", "GIT_CONFIG_NOSYSTEM", "LANG"} {
			c.server.Env = append(c.server.Env, name+"="+ts.Getenv(name))
		}
		log, err := os.Create(ts.Getenv("WORK") + "/mcp.log")
		ts.Check(err)
		defer log.Close()
		c.server.Dir, c.server.Stderr = ts.MkAbs("."), log
		options := &mcp.ClientOptions{}
		if args[0] == "start-asking" {
			options.ElicitationHandler = c.elicit
		}
		c.ClientSession, err = mcp.NewClient(&mcp.Implementation{Name: "test"}, options).Connect(context.Background(), &mcp.CommandTransport{Command: c.server}, nil)
		ts.Check(err)
		mcpClients.Store(ts, c)
		ts.Defer(func() { _ = c.Close() })
	}
}

func (c *mcpClient) elicit(_ context.Context, request *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
	select {
	case yes := <-c.answers:
		fmt.Fprintln(&c.asked, request.Params.Message)
		return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"approve": yes}}, nil
	default:
		return nil, fmt.Errorf("unexpected question: %s", request.Params.Message)
	}
}

// callCommand is `call TOOL JSON`, or `call shell SCRIPT`. With !, the result must be an error.
// stdout gets its structure, and stderr the questions that were asked and then its text.
func callCommand(ts *testscript.TestScript, negated bool, args []string) {
	c := clientOf(ts)
	var arguments any = json.RawMessage(args[1])
	if !json.Valid([]byte(args[1])) || args[1][0] != '{' {
		arguments = map[string]string{"command": args[1]}
	}
	c.asked.Reset()
	result, err := c.CallTool(context.Background(), &mcp.CallToolParams{Name: args[0], Arguments: arguments})
	ts.Check(err)
	ts.Check(json.NewEncoder(ts.Stdout()).Encode(result.StructuredContent))
	text := result.Content[0].(*mcp.TextContent).Text
	if fmt.Fprintln(ts.Stderr(), c.asked.String()+text); result.IsError != negated || len(c.answers) > 0 {
		ts.Fatalf("unexpected result, with %d answers unused: %s", len(c.answers), text)
	}
}
