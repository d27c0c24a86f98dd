// Command report builds the programs under test once, runs `go test` with its arguments, prints failures and
// each package's result, and ends with what was skipped and why. In CI a skip is a failure.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"

	"cordon/internal/testenv"
)

type event struct{ Action, Package, Test, Output string }

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(args []string) error {
	bin, err := testenv.Build("cordon/cmd/...", "cordon/sandbox/sandboxtest/...")
	defer os.RemoveAll(bin)
	if err != nil {
		return err
	}
	// Tests wait for daemons, deadlines and the disk, so it takes more of them than processors to keep those busy.
	jobs := strconv.Itoa(runtime.GOMAXPROCS(0) + 2)
	cmd := exec.Command("go", append([]string{"test", "-json", "-p", jobs, "-parallel", jobs}, args...)...)
	cmd.Stderr = os.Stderr
	events, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return err
	}
	counts, skipped, readErr := follow(json.NewDecoder(events))
	err = errors.Join(readErr, cmd.Wait())
	if len(skipped) == 0 {
		fmt.Println("No engine or test was skipped.")
	} else {
		fmt.Print("Skipped:\n", strings.Join(skipped, ""))
	}
	fmt.Printf("%d passed, %d failed, %d skipped\n", counts["pass"], counts["fail"], counts["skip"])
	if len(skipped) > 0 && os.Getenv("CI") != "" {
		return errors.Join(err, errors.New("nothing may be skipped in CI"))
	}
	return err
}

func follow(events *json.Decoder) (counts map[string]int, skipped []string, err error) {
	counts = map[string]int{}
	output := map[string]string{} // of the tests that are running
	defer func() {
		for _, text := range output {
			fmt.Print(text) // of one that crashed or timed out
		}
	}()
	for {
		var e event
		if err := events.Decode(&e); errors.Is(err, io.EOF) {
			return counts, skipped, nil
		} else if err != nil {
			return counts, skipped, err
		}
		switch key := e.Package + " " + e.Test; {
		case e.Test == "":
			if e.Output != "PASS\n" && !strings.HasPrefix(e.Output, "?") {
				fmt.Print(e.Output)
			}
		case e.Action == "output" && !strings.HasPrefix(e.Output, "=== "):
			output[key] += e.Output
		case e.Action == "pass" || e.Action == "fail" || e.Action == "skip":
			if counts[e.Action]++; e.Action == "fail" {
				fmt.Print(output[key])
			} else if e.Action == "skip" {
				skipped = append(skipped, "  "+e.Package+"\n"+output[key])
			}
			delete(output, key)
		}
	}
}
