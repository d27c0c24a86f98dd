package hlmbridge

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"

	"github.com/opencontainers/go-digest"
	"golang.org/x/sync/errgroup"

	"cordon/internal/capture"
	"cordon/internal/journal"
	"cordon/internal/termtext"
	"cordon/runner"
)

// ImageName is the name of the image that the workbenches prefer to the workspace's.
const ImageName = "hlm"

const (
	archiveName    = "cordon_bridge.zip"
	statusNotFound = 127
)

// Verifier checks stored files against their fingerprints.
type Verifier interface {
	Verify(ctx context.Context) error
}

// Computation is one Python operation.
type Computation struct {
	Operation string // a function of the workbench's module, or MODULE.FUNCTION
	Request   any
	Inputs    map[string]string // canonical paths that no step can write; Python finds each in protocol.INPUTS
	Output    string            // a draft's, which Python finds at protocol.OUTPUT, or ""
	Weights   int64             // the bytes that it maps, which must fit the memory limit
	// Verify runs while Python starts. Its failure ends the operation, and goes before any of Python's.
	Verify []Verifier
	// Prepare, if set, is likewise, but Python gets the request only after it. It may fill a directory of Inputs.
	Prepare func(ctx context.Context) error
}

// Runtime identifies the code that computes.
type Runtime struct {
	Image    string            `json:"image"`
	Bridge   string            `json:"bridge"` // the digest of Cordon's own Python
	Python   string            `json:"python,omitempty"`
	Packages map[string]string `json:"packages,omitempty"`
}

// Same reports whether both compute alike. The image's digest covers the interpreter and its packages.
func (r Runtime) Same(other Runtime) bool { return r.Image == other.Image && r.Bridge == other.Bridge }

// Run is how an operation was computed.
type Run struct {
	Runtime Runtime `json:"runtime"`
	Receipt string  `json:"receipt"` // of the step
}

// Runtime returns what would compute now, less the versions. It starts nothing.
func (b *Bench) Runtime() (Runtime, error) {
	_, runtime, err := b.jobs()
	return runtime, err
}

func (b *Bench) jobs() (*runner.Runner, Runtime, error) {
	r, err := b.Runner.ForJobs(ImageName)
	if errors.Is(err, runner.ErrNoImage) {
		return nil, Runtime{}, &Failure{CodeNoRuntime, "there is no image with Python and PyTorch; " + b.imageAdvice()}
	} else if err != nil {
		return nil, Runtime{}, err
	}
	s, _ := r.Setting() // ForJobs has read it
	_, bridge := Archive()
	return r, Runtime{Image: s.Policy.Execution.Image, Bridge: bridge}, nil
}

// CheckFit refuses weights that fill the memory limit. The kernel would read them again and again, rather than end the step.
func (b *Bench) CheckFit(weights int64) error {
	if weights>>20 >= b.Setting.Policy.Execution.MemoryMB {
		return b.outOfMemory(fmt.Sprintf("the model's weights alone take %d MB", weights>>20))
	}
	return nil
}

// Compute runs c in the sandbox, and decodes its result, which may have no field that result lacks.
// What Python refuses, or cannot do, is a *Failure.
func (b *Bench) Compute(ctx context.Context, c Computation, result any) (run Run, err error) {
	r, runtime, err := b.jobs()
	if err != nil {
		return run, err
	}
	if err := b.CheckFit(c.Weights); err != nil {
		return run, err
	}
	if !strings.Contains(c.Operation, ".") {
		c.Operation = b.Name + "." + c.Operation
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	checks, working := errgroup.WithContext(ctx)
	for _, v := range c.Verify {
		checks.Go(func() error { return v.Verify(working) })
	}
	prepared, done := io.Pipe() // empty, and at its end when Prepare is
	checks.Go(func() (err error) {
		if c.Prepare != nil {
			err = c.Prepare(working)
		}
		_ = done.CloseWithError(err)
		return err
	})
	answer, receipt, err := b.exchange(working, r, c, prepared)
	final := receipt.Outcome == journal.Denied || receipt.Outcome == journal.TimedOut || runner.IsUnrecorded(err)
	if final { // no damaged input explains it, so nobody waits for gigabytes to be read
		stop()
	}
	if checkErr := checks.Wait(); checkErr != nil && !final {
		return run, checkErr
	} else if err != nil {
		return run, err
	}
	decoder := json.NewDecoder(bytes.NewReader(answer.Result))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(result); err != nil {
		return run, fault(fmt.Sprintf("its result cannot be read: %v", err))
	}
	runtime.Image, runtime.Python, runtime.Packages = receipt.Image, answer.Python, answer.Packages
	return Run{runtime, receipt.ID}, nil
}

func (b *Bench) exchange(ctx context.Context, r *runner.Runner, c Computation, prepared io.Reader) (reply, runner.Receipt, error) {
	request, err := json.Marshal(envelope{protocolVersion, c.Request})
	if err != nil {
		return reply{}, runner.Receipt{}, fmt.Errorf("encode the request: %w", err)
	}
	archive, bridge := Archive()
	stdout, toStdout := io.Pipe()
	stderr := capture.New(0, 2000)
	var answer reply
	var reading errgroup.Group
	reading.Go(func() (err error) {
		answer, err = readReplies(stdout, func(what string) { b.Progress(what, 0, 0) })
		_, _ = io.Copy(io.Discard, stdout)
		return err
	})
	b.Progress("starting Python", 0, 0)
	receipt, err := r.Run(ctx, runner.Step{
		// Python ignores the last two, by which the receipt binds the code and the request.
		Args: []string{"python3", "-I", runner.JobInputs + "/" + archiveName, c.Operation, bridge, digest.FromBytes(request).String()},
		Job:  &runner.Job{Kind: b.Name, Inputs: c.Inputs, Output: c.Output, Files: map[string][]byte{archiveName: archive}},
		Env:  b.environment(), Session: b.Session, Stdin: io.MultiReader(prepared, bytes.NewReader(request)), Stdout: toStdout, Stderr: stderr,
	})
	_ = toStdout.Close()
	readErr := reading.Wait()
	if err != nil {
		return answer, receipt, err
	}
	tail, _ := stderr.Text()
	switch status := *receipt.ExitCode; {
	case receipt.Outcome == journal.Cancelled:
		err = context.Canceled
	case receipt.Outcome == journal.TimedOut:
		err = &Failure{CodeTimedOut, fmt.Sprintf("the operation was ended at its time limit of %v; --timeout or execution.timeout sets another", b.Setting.Policy.Execution.Timeout)}
	case receipt.Outcome == journal.OutOfMemory || answer.Error != nil && answer.Error.Code == CodeOutOfMemory:
		err = b.outOfMemory("the model and PyTorch need more")
	case status == statusNotFound && readErr != nil:
		err = b.missing(receipt.Image, "python3")
	case readErr != nil:
		err = fault(strings.TrimSpace(fmt.Sprintf("it ended with status %d, and %v\n%s", status, readErr, tail)))
	case answer.Error == nil && status != 0:
		err = fault(fmt.Sprintf("it answered, but ended with status %d", status))
	case answer.Error == nil:
	case answer.Error.Code == CodeNoRuntime:
		err = b.missing(receipt.Image, brief(answer.Error.Message, termtext.Line))
	case answer.Error.Code == CodeFault:
		err = fault(brief(answer.Error.Message, termtext.Lines))
	default:
		err = &Failure{answer.Error.Code, brief(answer.Error.Message, termtext.Line)}
	}
	return answer, receipt, err
}

// environment keeps the libraries offline, and their threads within the limits.
func (b *Bench) environment() []string {
	limits := b.Setting.Policy.Execution
	threads := strconv.FormatInt(max(1, min(int64(math.Ceil(limits.CPUs)), limits.Pids/4)), 10)
	return []string{
		"HF_HUB_OFFLINE=1", "HF_HUB_DISABLE_PROGRESS_BARS=1", "TOKENIZERS_PARALLELISM=false",
		"OMP_NUM_THREADS=" + threads, "MKL_NUM_THREADS=" + threads, "OPENBLAS_NUM_THREADS=" + threads,
	}
}
