// Package oomcount reads a cgroup's count of kills for want of memory, inside a box or outside.
package oomcount

import (
	"os"
	"strconv"
	"strings"
)

// Read takes the path of memory.events or memory.oom_control, or "" if there is no cgroup.
func Read(file string) int {
	if file == "" {
		return 0
	}
	data, _ := os.ReadFile(file)
	_, rest, _ := strings.Cut(string(data), "\noom_kill ")
	count, _, _ := strings.Cut(rest, "\n")
	n, _ := strconv.Atoi(count)
	return n
}
