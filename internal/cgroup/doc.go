// Package cgroup gives one box a control group for each limit that this host lets the caller enforce.
//
// It writes the few control files itself: the general libraries attach a process in a way
// that takes a global lock, which alone would exceed a step's start-up budget.
package cgroup
