//go:build linux

package main

import (
	"fmt"
	"net/http/httptest"
	"os/exec"
	"strconv"

	"golang.org/x/sync/errgroup"

	"cordon/internal/provider/providertest"
)

// dispatch compares a team of writers with as many lone agents, each in a stage, on a model that answers at once.
func (l *lab) dispatch() ([]row, error) {
	const workers = 20
	if err := l.prepare(`cd "$1" && git init -q team && cd team && seq 200 | xargs touch && git add . && mkdir -m 700 ../team-home &&
		printf '[agent]\nmodel = "ollama/scripted"\n[dispatch]\nmax_concurrent = %s\n' "$2" > ../team-home/config.toml`, l.dir, strconv.Itoa(workers)); err != nil {
		return nil, err
	}
	call := func(name, arguments string) providertest.Call {
		return providertest.Call{Name: name, Arguments: arguments}
	}
	write := call("shell", `{"command": "echo new > 1"}`)
	// Each command gets a server with the replies for its workers.
	against := func(count int, replies []providertest.Reply, args ...string) (*exec.Cmd, func()) {
		script := providertest.New()
		for range count {
			script.Add(replies...)
		}
		server := httptest.NewServer(script)
		cmd := l.command("team", "team-home", "cordon", args...)
		cmd.Env = append(cmd.Env, "OLLAMA_HOST="+server.URL)
		return cmd, server.Close
	}
	team := func() error {
		args := []string{"dispatch", "run"}
		for i := range workers {
			args = append(args, "-p", fmt.Sprint("task ", i))
		}
		cmd, stop := against(workers, []providertest.Reply{{Calls: []providertest.Call{write, call("submit_result", `{"summary": "Done.", "changed_paths": ["1"]}`)}}}, args...)
		defer stop()
		_, err := output(cmd)
		return err
	}
	alone := func() error {
		var all errgroup.Group
		for range workers {
			all.Go(func() error {
				cmd, stop := against(1, []providertest.Reply{{Calls: []providertest.Call{write, call("limitation", `{"scope": "all", "reason": "no-runner"}`)}}, {Text: "Done."}},
					"agent", "--mode", "auto-edit", "--stage=new", "-p", "task")
				defer stop()
				_, err := output(cmd)
				return err
			})
		}
		return all.Wait()
	}
	medians, err := race(5, contender{"team", 1, team}, contender{"alone", 1, alone})
	return []row{{"a dispatch of 20 writers", "20 staged agents at once", medians["team"], medians["alone"], "ms", 0}}, err
}
