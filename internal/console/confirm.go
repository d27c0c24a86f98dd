package console

import (
	"bufio"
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
	modes := termios(in)
	if modes == nil || !IsTerminal(out) {
		return false
	}
	// Keys typed ahead, or provoked from the terminal by a step's output, are no answer.
	rawio.Use(in, func(fd int) { _ = unix.IoctlSetTermios(fd, setTermiosFlush, modes) })
	fmt.Fprintf(out, "cordon: %s [y/N] ", question)

	cancelled := make(chan os.Signal, 1)
	signal.Notify(cancelled, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer signal.Stop(cancelled)
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(in).ReadString('\n')
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case word := <-answer:
		return word == "y" || word == "yes"
	case <-cancelled:
		fmt.Fprintln(out)
		return false
	}
}
