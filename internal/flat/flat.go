// Package flat encodes plain Go values for another of Cordon's programs that has the same types.
//
// JSON would mangle arguments and paths that are not UTF-8, and gob's preparation of
// its types costs both ends of a box a tenth of a step's start-up time.
package flat

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
)

// ErrMalformed means that the bytes are cut short, or are not of the type asked for.
var ErrMalformed = errors.New("malformed message")

// Append appends the encoding of value, which is made of exported fields, to out.
// An interface means nothing to another process, and arrives as nil.
func Append(out []byte, value any) ([]byte, error) {
	e := encoder{out: out}
	e.value(reflect.ValueOf(value))
	return e.out, e.err
}

type encoder struct {
	out []byte
	err error
}

func (e *encoder) number(n uint64) { e.out = binary.AppendUvarint(e.out, n) }

func (e *encoder) value(v reflect.Value) {
	switch kind := v.Kind(); {
	case kind == reflect.Bool || kind == reflect.Pointer:
		if v.IsZero() {
			e.number(0)
		} else if e.number(1); kind == reflect.Pointer {
			e.value(v.Elem())
		}
	case v.CanInt():
		e.number(uint64(v.Int()))
	case v.CanUint():
		e.number(v.Uint())
	case v.CanFloat():
		e.number(math.Float64bits(v.Float()))
	case kind == reflect.String:
		e.number(uint64(v.Len()))
		e.out = append(e.out, v.String()...)
	case isBytes(v):
		e.number(uint64(v.Len()))
		e.out = append(e.out, v.Bytes()...)
	case kind == reflect.Slice || kind == reflect.Array:
		e.number(uint64(v.Len()))
		for i := range v.Len() {
			if e.value(v.Index(i)); len(e.out) > 1<<16 && cap(e.out)-len(e.out) < 1<<10 { // append alone would copy a long list five times over
				e.out = slices.Grow(e.out, len(e.out))
			}
		}
	case kind == reflect.Map:
		e.number(uint64(v.Len()))
		for pairs := v.MapRange(); pairs.Next(); {
			e.value(pairs.Key())
			e.value(pairs.Value())
		}
	case kind == reflect.Struct:
		for i := range v.NumField() {
			e.value(v.Field(i))
		}
	case kind == reflect.Interface:
	default:
		e.err = fmt.Errorf("cannot encode a %v", kind)
	}
}

func isBytes(v reflect.Value) bool {
	return v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8
}

// Decode returns the value that data encodes. Empty slices and maps come back as nil, and bytes share data's memory.
func Decode[T any](data []byte) (T, error) {
	var value, zero T
	d := decoder{data: data}
	if d.value(reflect.ValueOf(&value).Elem()); d.failed || len(d.data) > 0 {
		return zero, ErrMalformed
	}
	return value, nil
}

type decoder struct {
	data   []byte
	failed bool
}

func (d *decoder) fail() { d.data, d.failed = nil, true }

func (d *decoder) number() uint64 {
	n, size := binary.Uvarint(d.data)
	if size <= 0 {
		d.fail()
		return 0
	}
	d.data = d.data[size:]
	return n
}

// length cannot exceed the bytes that are left, which bounds what is allocated.
func (d *decoder) length() int {
	n := d.number()
	if n > uint64(len(d.data)) {
		d.fail()
		return 0
	}
	return int(n)
}

func (d *decoder) bytes() []byte {
	n := d.length()
	if n == 0 {
		return nil
	}
	taken := d.data[:n:n]
	d.data = d.data[n:]
	return taken
}

func (d *decoder) value(v reflect.Value) {
	switch kind := v.Kind(); {
	case !v.CanSet():
		d.fail()
	case kind == reflect.Bool:
		v.SetBool(d.number() != 0)
	case kind == reflect.Pointer:
		if d.number() != 0 {
			v.Set(reflect.New(v.Type().Elem()))
			d.value(v.Elem())
		}
	case v.CanInt():
		v.SetInt(int64(d.number()))
	case v.CanUint():
		v.SetUint(d.number())
	case v.CanFloat():
		v.SetFloat(math.Float64frombits(d.number()))
	case kind == reflect.String:
		v.SetString(string(d.bytes()))
	case isBytes(v):
		v.SetBytes(d.bytes())
	case kind == reflect.Slice || kind == reflect.Array:
		n := d.length()
		if kind == reflect.Slice {
			v.Grow(n)
			v.SetLen(n)
		}
		if n != v.Len() {
			d.fail()
		}
		for i := range v.Len() {
			d.value(v.Index(i))
		}
	case kind == reflect.Map:
		for range d.length() {
			if v.IsNil() {
				v.Set(reflect.MakeMap(v.Type()))
			}
			key, element := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
			d.value(key)
			d.value(element)
			v.SetMapIndex(key, element)
		}
	case kind == reflect.Struct:
		for i := range v.NumField() {
			d.value(v.Field(i))
		}
	case kind == reflect.Interface:
	default:
		d.fail()
	}
}
