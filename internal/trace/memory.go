package trace

import (
	"errors"

	"modernc.org/libc"
	sqlitelib "modernc.org/sqlite/lib"
)

// maxHeap is what a query may use to sort and group.
const maxHeap = 512 << 20

// LimitMemory bounds all of this process's use of SQLite, and must come before the first.
func LimitMemory() error {
	tls := libc.NewTLS()
	defer tls.Close()
	on := libc.NewVaList(int32(1))
	defer libc.Xfree(tls, on)
	// The limit holds only while memory is counted, which the driver leaves off.
	if sqlitelib.Xsqlite3_config(tls, sqlitelib.SQLITE_CONFIG_MEMSTATUS, on) != sqlitelib.SQLITE_OK || sqlitelib.Xsqlite3_hard_heap_limit64(tls, maxHeap) < 0 {
		return errors.New("limit the query's memory: SQLite is in use already")
	}
	return nil
}
