package flat

import (
	"reflect"
	"testing"
	"time"
)

type sample struct {
	Text  string
	Bytes []byte
	List  []sample
	Pair  [2]int
	Table map[string]uint32
	Maybe *sample
	Time  time.Duration
	Share float64
	Yes   bool
}

func TestRoundTripAndTruncation(t *testing.T) {
	want := sample{"\xff\x00", []byte{0}, []sample{{Yes: true}, {}}, [2]int{-1, 1}, map[string]uint32{"": 7}, &sample{}, -time.Hour, 0.5, true}
	data, err := Append(nil, want)
	if got, decodeErr := Decode[sample](data); err != nil || decodeErr != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, %v, %v", got, err, decodeErr)
	}
	for n := range data {
		if got, err := Decode[sample](data[:n]); err == nil || !reflect.DeepEqual(got, sample{}) {
			t.Errorf("%d of %d bytes gave %+v, %v", n, len(data), got, err)
		}
	}
	if _, err := Append(nil, struct{ F func() }{}); err == nil {
		t.Error("a function was encoded")
	}
}

// Stages and transactions are stored this way, so a damaged file must give an error or a value that stands for itself.
func FuzzDecode(f *testing.F) {
	seed, err := Append([]byte{1}, sample{Text: "\xff", List: []sample{{Yes: true}}, Table: map[string]uint32{"a": 7}, Maybe: &sample{}})
	if _, decodeErr := DecodeVersioned[sample](seed, 1); err != nil || decodeErr != nil {
		f.Fatal(err, decodeErr)
	}
	f.Add(seed)
	f.Add(append([]byte{2}, seed[1:]...))
	f.Fuzz(func(t *testing.T, data []byte) {
		value, err := DecodeVersioned[sample](data, 1)
		if err != nil {
			if !reflect.DeepEqual(value, sample{}) {
				t.Fatalf("%v came with %+v", err, value)
			}
			return
		}
		again, err := Append(nil, value)
		if _, decodeErr := Decode[sample](again); err != nil || decodeErr != nil || data[0] > 1 || len(again) > 10*len(data) {
			t.Fatalf("%q gave %q, %v, %v", data, again, err, decodeErr)
		}
	})
}
