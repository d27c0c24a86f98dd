package hlmbridge

import (
	"errors"
	"fmt"
	"io"

	"cordon/internal/capture"
	"cordon/policy"
)

// Failure is why Python refused an operation, or could not do it.
type Failure struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

func (f *Failure) Error() string { return f.Message }

// The codes that any operation can fail with. Each adds its own for bad input.
const (
	CodeNoRuntime   = "missing_package"
	CodeOutOfMemory = "out_of_memory"
	CodeTimedOut    = "timed_out"
	CodeFault       = "fault"
)

// Code returns that of the Failure in err, or "".
func Code(err error) string {
	if f, ok := errors.AsType[*Failure](err); ok {
		return f.Code
	}
	return ""
}

// brief bounds a message of Python's, which may quote a checkpoint. Its end has the remedy.
func brief(message string, escape func(string) string) string {
	kept := capture.New(1000, 1000)
	_, _ = io.WriteString(kept, message)
	text, _ := kept.Marked()
	return escape(text)
}

func fault(detail string) error {
	return &Failure{CodeFault, "Python failed, and nothing was changed; check the image with the workbench's `doctor`: " + detail}
}

func (b *Bench) missing(image, what string) error {
	return &Failure{CodeNoRuntime, fmt.Sprintf("the image %.19s lacks %s; %s", image, what, b.imageAdvice())}
}

func (b *Bench) imageAdvice() string {
	if b.Setting.Policy.ImageFixed() {
		return fmt.Sprintf("ask your administrator to allow an image named %q, built from containers/hlm.Dockerfile", ImageName)
	}
	return fmt.Sprintf("run `make hlm-image` in Cordon's source, build containers/hlm.Dockerfile with `cordon image build --name %s`, or name another image with --image", ImageName)
}

func (b *Bench) outOfMemory(why string) error {
	fix := "raise it with --memory or execution.memory_mb"
	if s := b.Setting.Policy.Setting("execution.memory_mb"); s.Layer == policy.LayerManaged {
		fix = "ask your administrator to raise it in " + s.Source
	}
	return &Failure{CodeOutOfMemory, fmt.Sprintf("the memory limit is %d MB, and %s; %s, or use a smaller model", b.Setting.Policy.Execution.MemoryMB, why, fix)}
}
