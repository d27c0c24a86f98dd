package boxinit

import (
	"os"
	"os/signal"
	"runtime"
	"sync"
	"time"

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
// On a busy machine it starts a few too many, which are ended: they would take the commands' room.
func startThreads(threads int64) {
	var parked, release, idle sync.WaitGroup
	release.Add(1)
	for countThreads() < threads {
		parked.Add(1)
		idle.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			parked.Done()
			release.Wait()
		})
		parked.Wait()
	}
	release.Done()
	idle.Wait()
	for range countThreads() - threads {
		endThread()
	}
}

// countThreads includes those that the runtime has asked for and the kernel does not show yet.
func countThreads() int64 {
	n, _ := runtime.ThreadCreateProfile(nil)
	return int64(n)
}

// endThread returns once the kernel counts one idle thread less.
func endThread() {
	ending := make(chan int)
	go func() {
		runtime.LockOSThread() // it ends with this goroutine, and is not the main thread, which is held
		ending <- unix.Gettid()
	}()
	for tid := <-ending; unix.Tgkill(unix.Getpid(), tid, 0) == nil; {
		time.Sleep(100 * time.Microsecond)
	}
}
