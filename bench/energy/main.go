//go:build linux

// Command energy times a preview with a suite against the same Python outside the sandbox, and measures its memory.
// Run it from the top of the repository, with `make bench-energy`.
package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"cordon/hlmbridge"
	"cordon/hlmbridge/energy"
	"cordon/internal/durable"
	"cordon/internal/journal"
)

const (
	timeTarget, memoryTarget = 1.1, 1.5

	script = "inject 0 42 0.01"
)

var (
	bin    = flag.String("bin", "bin", "the `directory` of Cordon's programs")
	env    = flag.String("env", "", "the `directory` that `make hlm-test-env` prints")
	rounds = flag.Int("rounds", 5, "how often to time each")
)

func main() {
	flag.Parse()
	// Not in /tmp, which is often in memory: a proposal must sync to a real disk.
	dir, err := os.MkdirTemp("/var/tmp", "cordon-bench-")
	if err == nil {
		err = errors.Join(lab{dir}.run(), durable.RemoveAll(dir))
	}
	if err != nil {
		log.Fatal(err)
	}
}

type lab struct{ dir string }

func (l lab) run() error {
	if err := l.prepare(); err != nil {
		return err
	}
	// With next to no weights, what a preview takes is PyTorch's own.
	if _, err := l.model(); err != nil {
		return err
	}
	_, footprint, err := l.inside()
	if err != nil {
		return err
	}
	fmt.Printf("PyTorch's footprint is %.0f MB.\n", footprint/1e6)
	return errors.Join(l.compare("float32", "12", footprint), l.compare("bfloat16", "24", footprint))
}

func (l lab) compare(dtype, layers string, footprint float64) error {
	weights, err := l.model("--width", "1024", "--vocabulary", "16384", "--layers", layers, "--dtype", dtype)
	if err != nil {
		return err
	}
	var insides, outsides []float64
	var peak float64
	for round := -1; round < *rounds; round++ { // in turns, so that a noisy neighbour slows both; the first warms caches
		inside, memory, err := l.inside()
		if err != nil {
			return err
		}
		outside, err := l.outside()
		if err != nil {
			return err
		} else if round >= 0 {
			insides, outsides, peak = append(insides, inside), append(outsides, outside), max(peak, memory)
		}
	}
	inside, outside := slices.Sorted(slices.Values(insides))[*rounds/2], slices.Sorted(slices.Values(outsides))[*rounds/2]
	slower, larger := inside/outside, (peak-footprint)/weights
	fmt.Printf("%s, %.0f MB of weights:\n", dtype, weights/1e6)
	fmt.Printf("  %.2f s, and %.2f s outside: %.3f times as long (target %g)\n", inside, outside, slower, timeTarget)
	fmt.Printf("  %.0f MB at the peak: the footprint and %.3f times the weights (target %g)\n", peak/1e6, larger, memoryTarget)
	if slower > timeTarget || larger > memoryTarget {
		return fmt.Errorf("%s missed a target", dtype)
	}
	return nil
}

func (l lab) path(name string) string { return filepath.Join(l.dir, name) }

func (l lab) prepare() (err error) {
	archive, _ := hlmbridge.Archive()
	err = errors.Join(os.CopyFS(l.path("example"), os.DirFS("examples/energy")), os.Mkdir(l.path("p"), 0o700), os.Mkdir(l.path("home"), 0o700),
		os.WriteFile(l.path("bridge.zip"), archive, 0o600))
	if _, none := os.Stat(*env + "/policy.toml"); none == nil {
		err = errors.Join(err, os.Setenv("CORDON_POLICY", *env+"/policy.toml"))
	} else {
		err = errors.Join(err, os.Symlink(*env+"/home/images", l.path("home/images")))
	}
	if err = errors.Join(err, os.Setenv("CORDON_HOME", l.path("home"))); err == nil {
		*bin, err = filepath.Abs(*bin)
	}
	return err
}

// model puts a checkpoint in the workspace, and returns its size.
func (l lab) model(flags ...string) (float64, error) {
	_, _, err := l.timed(nil, *env+"/env/bin/python3", append([]string{"-B", l.path("example/code/make_toy.py"), "."}, flags...)...)
	if err = errors.Join(err, durable.Sync(l.path("p/model.pt")), os.Rename(l.path("p/tokenizer.json"), l.path("tokenizer.json"))); err != nil {
		return 0, err
	}
	info, err := os.Stat(l.path("p/model.pt"))
	if err != nil {
		return 0, err
	}
	return float64(info.Size()), nil
}

// inside is the whole command, with its copying, hashing and syncing. The peak is Python's, in bytes.
func (l lab) inside() (seconds, peak float64, err error) {
	cordon := *bin + "/cordon"
	out, seconds, err := l.timed([]byte(script), cordon, "energy", "preview", "--json", "model.pt", "-", l.path("example/suite.json"),
		"--model-code", l.path("example/code"), "--tokenizer", l.path("tokenizer.json"))
	var p hlmbridge.Proposal
	if json.Unmarshal(out, &p) != nil { // one that fails a check has done the same work
		return 0, 0, fmt.Errorf("no proposal: %w", err)
	}
	if out, _, err = l.timed(nil, cordon, "operations", "--json"); err != nil {
		return 0, 0, err
	}
	var records []journal.Record
	if err := json.Unmarshal(out, &records); err != nil {
		return 0, 0, err
	}
	i := slices.IndexFunc(records, func(r journal.Record) bool { return r.ID == p.Receipt })
	if i < 0 || records[i].Usage == nil || records[i].Usage.PeakRSS == 0 {
		return 0, 0, errors.New("the step's record has no peak")
	}
	_, _, err = l.timed(nil, cordon, "energy", "discard", "--all")
	return seconds, float64(records[i].Usage.PeakRSS), err
}

// outside is only the Python, which reads the checkpoint in place and leaves its candidate unsynced.
func (l lab) outside() (seconds float64, err error) {
	text, err := os.ReadFile(l.path("example/suite.json"))
	if err != nil {
		return 0, err
	}
	suite, badSuite := energy.ParseSuite(string(text))
	edit, badScript := energy.ParseScript(script)
	if err := errors.Join(badSuite, badScript); err != nil {
		return 0, err
	}
	request, err := json.Marshal(map[string]any{"version": 1, "request": map[string]any{
		"baseline": "model.pt", "candidate": l.path("candidate.pt"), "edit": edit,
		"suite": map[string]any{"model_code": l.path("example/code"), "tokenizer": l.path("tokenizer.json"), "cases": suite.Cases},
	}})
	if err == nil {
		_, seconds, err = l.timed(request, *env+"/env/bin/python3", "-I", "-B", l.path("bridge.zip"), "energy.preview")
	}
	return seconds, errors.Join(err, os.Remove(l.path("candidate.pt")))
}

func (l lab) timed(stdin []byte, program string, args ...string) (out []byte, seconds float64, err error) {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stdin = l.path("p"), bytes.NewReader(stdin)
	start := time.Now()
	out, err = cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%s: %w: %s%.2000s", cmd, err, exit.Stderr, out)
	}
	return out, time.Since(start).Seconds(), err
}
