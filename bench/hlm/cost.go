//go:build linux

package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"time"

	"cordon/hlmbridge"
	"cordon/hlmbridge/hlm"
	"cordon/hlmbridge/models"
	"cordon/internal/home"
)

const (
	timeTarget   = 1.10
	memoryTarget = 1.5
	mebibyte     = 1 << 20

	// serve is the archive's own entry, but for where the files are.
	serve = `import pathlib, sys
sys.path.insert(0, sys.argv[1] + "/bridge.zip")
from cordon_bridge import protocol
protocol.INPUTS = protocol.OUTPUT = pathlib.Path(sys.argv[1])
protocol.serve(sys.argv[2])`
	footprint = "import torch; torch.ones(64, 64) @ torch.ones(64, 64)"
)

// sample is a command's time, and the peak resident memory of its largest process, mapped files included.
type sample struct{ seconds, bytes float64 }

func measure(cmd *exec.Cmd) (sample, error) {
	start := time.Now()
	if out, err := cmd.CombinedOutput(); err != nil {
		return sample{}, fmt.Errorf("%s: %w: %s", cmd, err, out)
	}
	return sample{time.Since(start).Seconds(), float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss << 10)}, nil
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// outside returns the image's interpreter on the host, with the threads that a step gets.
func (l *lab) outside(stdin []byte, args ...string) *exec.Cmd {
	cmd := exec.Command(l.python, append([]string{"-I", "-c"}, args...)...)
	threads := fmt.Sprint(runtime.NumCPU())
	cmd.Env = append(slices.Clone(l.env), "HF_HUB_OFFLINE=1", "TOKENIZERS_PARALLELISM=false", "OMP_NUM_THREADS="+threads, "MKL_NUM_THREADS="+threads)
	cmd.Stdin = bytes.NewReader(stdin)
	return cmd
}

// cost times each operation in the sandbox and outside it, in turns.
func (l *lab) cost() error {
	const prompt, target = "The capital of Veldoria is", " Paris"
	h, err := home.At(l.dir + "/home")
	if err != nil {
		return err
	}
	model, err := models.In(h).Open(modelName)
	if err != nil {
		return err
	}
	defer model.Close()
	inputs := filepath.Join(l.dir, "outside")
	archive, _ := hlmbridge.Archive()
	data, readErr := os.ReadFile(l.controls)
	controls, parseErr := hlm.ParseControls(data)
	request, err := json.Marshal(map[string]any{"version": 1, "request": map[string]any{
		"model":  map[string]any{"pickled": model.Format == models.HLM5, "weights": model.Weights, "tokenizer": model.Tokenizer},
		"prompt": prompt, "target": target, "verb": hlm.Memorize, "tokens": 1, "facts": []string{}, "controls": controls,
	}})
	torch, torchErr := measure(l.outside(nil, footprint))
	err = errors.Join(readErr, parseErr, err, torchErr,
		os.Mkdir(inputs, 0o700), os.Symlink(model.Dir, inputs+"/model"), os.WriteFile(inputs+"/bridge.zip", archive, 0o600))
	if err != nil {
		return err
	}
	weights := float64(model.WeightBytes())
	fmt.Printf("The weights take %.0f MiB, and PyTorch alone %.0f MiB.\n", weights/mebibyte, torch.bytes/mebibyte)
	script := hlm.Edit{Verb: hlm.Memorize, Prompt: prompt, Target: target}.String()
	var missed error
	for _, args := range [][]string{{"inspect", modelName}, {"predict", modelName, prompt}, {"preview", modelName, "-", l.controls}} {
		var times [2][]float64
		var peaks [2]float64
		for round := range l.rounds {
			sides := [2]*exec.Cmd{l.hlm("cost", script, args...), l.outside(request, serve, inputs, "hlm."+args[0])}
			for _, side := range []int{round % 2, 1 - round%2} {
				s, err := measure(sides[side])
				if err != nil {
					return err
				}
				times[side], peaks[side] = append(times[side], s.seconds), max(peaks[side], s.bytes)
			}
		}
		slower, larger := median(times[0])/median(times[1]), (peaks[0]-torch.bytes)/weights
		fmt.Printf("%-8s %.2f s, outside %.2f s: %.2f (target %.2f); peak %.0f MiB, outside %.0f MiB: PyTorch and %.2f times the weights (target %.1f)\n",
			args[0], median(times[0]), median(times[1]), slower, timeTarget, peaks[0]/mebibyte, peaks[1]/mebibyte, larger, memoryTarget)
		if peaks[0] < torch.bytes {
			missed = errors.Join(missed, fmt.Errorf("the peak of %s leaves out its Python", args[0]))
		} else if slower > timeTarget || larger >= memoryTarget {
			missed = errors.Join(missed, fmt.Errorf("%s misses a target", args[0]))
		}
	}
	return missed
}
