package console

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"cordon/internal/rawio"

	"golang.org/x/sys/unix"
)

// Confirm asks a question that is safe to print. Without a person at a terminal, the answer is no.
func Confirm(in, out *os.File, question string) bool {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	agreed, _ := Agree(ctx, in, out, question)
	return agreed
}

// Agree is Confirm for a caller that handles signals, and tells a no from no answer.
func Agree(ctx context.Context, in, out *os.File, question string) (bool, error) {
	line, err := Ask(ctx, in, out, "cordon: "+question+" [y/N] ")
	return strings.EqualFold(line, "y") || strings.EqualFold(line, "yes"), err
}

// Ask prints a prompt that is safe to print, and returns the line that is typed after it.
// If ctx ends first, the next line is still taken from the terminal, and lost.
func Ask(ctx context.Context, in, out *os.File, prompt string) (string, error) {
	modes := termios(in)
	if modes == nil || !IsTerminal(out) {
		return "", errors.New("there is no terminal")
	}
	// Keys typed ahead, or provoked from the terminal by a step's output, are no answer.
	rawio.Use(in, func(fd int) { _ = unix.IoctlSetTermios(fd, setTermiosFlush, modes) })
	fmt.Fprint(out, prompt)

	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(in).ReadString('\n')
		answer <- strings.TrimSpace(line)
	}()
	select {
	case line := <-answer:
		return line, nil
	case <-ctx.Done():
		fmt.Fprintln(out)
		return "", ctx.Err()
	}
}
