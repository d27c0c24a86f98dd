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
