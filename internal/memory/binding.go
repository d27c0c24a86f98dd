package memory

import (
	"database/sql/driver"
	"sync"

	"modernc.org/sqlite"

	"cordon/policy"
)

// binding is whose connection it is. The schema asks it through SQL functions, so no statement can change it,
// and a connection without them can neither write nor use a view.
type binding struct {
	workspace string
	access    policy.MemoryAccess
}

func (b binding) readable(scope string) bool {
	if scope == Global {
		return b.access.ReadGlobal
	}
	return scope != "" && (scope == b.workspace || b.access.ReadOtherProjects)
}

// Writable reports whether policy lets the workspace change what is in a scope, even if the store is ReadOnly.
func (b binding) Writable(scope string) bool {
	if !b.readable(scope) {
		return false
	} else if scope == Global {
		return b.access.WriteGlobal
	}
	return scope == b.workspace || b.access.WriteOtherProjects
}

// drivers has one for each binding, as a driver never frees its functions.
var drivers sync.Map

func (b binding) driver() *sqlite.Driver {
	d, ok := drivers.Load(b)
	if !ok {
		d, _ = drivers.LoadOrStore(b, b.newDriver())
	}
	return d.(*sqlite.Driver)
}

func (b binding) newDriver() *sqlite.Driver {
	d := new(sqlite.Driver)
	for name, f := range map[string]func(string) any{
		"may_read":  func(scope string) any { return b.readable(scope) },
		"may_write": func(scope string) any { return b.Writable(scope) },
		"is_near":   func(scope string) any { return scope == b.workspace || scope == Global },
		"terms":     func(text string) any { return indexed(text) },
	} {
		d.MustRegisterDeterministicScalarFunction(name, 1, func(_ *sqlite.FunctionContext, args []driver.Value) (driver.Value, error) {
			text, _ := args[0].(string)
			return f(text), nil
		})
	}
	return d
}
