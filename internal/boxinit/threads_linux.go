package boxinit

import (
	"os"
	"os/signal"
	"runtime"
	"sync"

	"golang.org/x/sys/unix"
)

// announceChildren has every child's change of state announced on the eventfd wake.
func announceChildren(wake int) {
	children := make(chan os.Signal, 1)
	signal.Notify(children, unix.SIGCHLD)
	go func() {
		for range children {
			_, _ = unix.Write(wake, []byte{1, 0, 0, 0, 0, 0, 0, 0})
		}
	}()
}

// startThreads gives the Go runtime all the threads it will need. It keeps idle ones for good,
// and would crash if it had to start one while a fork bomb holds the process limit.
func startThreads(threads int64) {
	var parked, release sync.WaitGroup
	release.Add(1)
	defer release.Done()
	for {
		var tasks unix.Stat_t
		if unix.Stat("/proc/self/task", &tasks) != nil || int64(tasks.Nlink)-2 >= threads {
			return
		}
		parked.Add(1)
		go func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			parked.Done()
			release.Wait()
		}()
		parked.Wait()
	}
}
