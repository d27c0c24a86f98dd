//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// peak is output, with the peak memory of the command's largest process in MiB.
// Linux counts a parent's peak as its child's too, so a new and small parent takes the figure.
func (l *lab) peak(cmd *exec.Cmd) (printed string, mib float64, err error) {
	cmd.Path = l.path("bin/bench")
	cmd.Args = slices.Concat([]string{cmd.Path, "-role=peak"}, cmd.Args)
	if printed, err = output(cmd); err != nil {
		return "", 0, err
	}
	end := strings.LastIndexByte(printed, '\n') + 1
	kib, err := strconv.ParseFloat(printed[end:], 64)
	return printed[:end], kib / 1024, err
}

// printPeak runs a command, and adds a line with its peak in KiB.
func printPeak(args []string) error {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if err := cmd.Run(); err != nil {
		return err
	}
	own, err := ownPeak()
	theirs := cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss
	if err == nil && theirs <= own {
		err = fmt.Errorf("the peak of %s is hidden by its parent's %d KiB; make bench start smaller", args[0], own)
	}
	fmt.Printf("\n%d\n", theirs)
	return err
}

// ownPeak is in KiB, and owes nothing to this process's parent.
func ownPeak() (kib int64, err error) {
	status, err := os.ReadFile("/proc/self/status")
	if _, rest, _ := strings.Cut(string(status), "VmHWM:"); err == nil {
		_, err = fmt.Sscan(rest, &kib)
	}
	return kib, err
}
