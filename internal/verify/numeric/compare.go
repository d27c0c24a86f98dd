package numeric

import (
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"

	"cordon/internal/journal"
	"cordon/internal/tomltext"
	"cordon/internal/verify/catalog"
)

// What can be wrong with a key.
const (
	Missing    = "missing"    // from the output
	Unexpected = "unexpected" // the reference lacks it
	NotFinite  = "not_a_finite_number"
	Length     = "length" // also a list against a single number
	Tolerance  = "tolerance"
)

// Finding is how one key compared.
type Finding struct {
	journal.KeyReport
	Message string // names the key; empty if it passed
}

// Compare returns a finding for each key of either set, failed ones first. A value passes only if every named bound holds.
func Compare(output, reference *Set, t catalog.Tolerance) []Finding {
	var failed, passed []Finding
	for _, key := range reference.keys {
		if f := compareKey(key, output.values[key], reference.values[key], t); f.Problem == "" {
			passed = append(passed, f)
		} else {
			failed = append(failed, f)
		}
	}
	for _, key := range output.keys {
		if reference.values[key] == nil {
			failed = append(failed, Finding{journal.KeyReport{Key: key, Problem: Unexpected}, tomltext.Quote(key) + " is missing from the reference"})
		}
	}
	return append(failed, passed...)
}

func compareKey(key string, got, want *value, t catalog.Tolerance) Finding {
	f := Finding{KeyReport: journal.KeyReport{Key: key}}
	index := -1
	switch {
	case want.flaw != "":
		index, f.Problem, f.Message = want.flawAt, NotFinite, want.name(key, want.flawAt)+" is "+want.flaw+" in the reference"
		got = want // the index is of the reference's element
	case got == nil:
		f.Problem, f.Message = Missing, tomltext.Quote(key)+" is missing from the output"
	case got.flaw != "":
		index, f.Problem, f.Message = got.flawAt, NotFinite, got.name(key, got.flawAt)+" is "+got.flaw
	case got.list != want.list || len(got.numbers) != len(want.numbers):
		f.Problem, f.Message = Length, fmt.Sprintf("%s is %s, but in the reference %s", tomltext.Quote(key), got.shape(), want.shape())
	default:
		index = f.compareNumbers(got, want, t)
	}
	if index >= 0 && got.list {
		f.Index = &index
	}
	return f
}

// compareNumbers returns the element that exceeds a bound by the largest factor, or -1.
func (f *Finding) compareNumbers(got, want *value, t catalog.Tolerance) int {
	names, bounds := [...]string{"absolute", "relative", "ulp"}, [...]*float64{t.Absolute, t.Relative, t.ULP}
	var worst [3]float64
	index, excess, offences := -1, 0.0, 0
	for i := range want.numbers {
		offends := false
		for m, d := range deviation(got, want, i) {
			worst[m] = max(worst[m], d)
			if bounds[m] != nil && d > *bounds[m] {
				if offends = true; index < 0 || d / *bounds[m] > excess {
					index, excess = i, d / *bounds[m]
				}
			}
		}
		if offends {
			offences++
		}
	}
	f.Worst = &journal.Deviation{Absolute: min(worst[0], math.MaxFloat64), Relative: min(worst[1], math.MaxFloat64), ULP: worst[2]}
	if index < 0 {
		return index
	}
	var reasons []string
	for m, d := range deviation(got, want, index) {
		if bounds[m] == nil || worst[m] <= *bounds[m] {
			continue
		}
		f.FailedBounds = append(f.FailedBounds, names[m])
		if names[m] == "relative" && want.numbers[index] == 0 {
			reasons = append(reasons, "only zero is within a relative bound of zero")
		} else if d > *bounds[m] {
			reasons = append(reasons, fmt.Sprintf("%s deviation %s exceeds %v", names[m], above(d, *bounds[m]), *bounds[m]))
		}
	}
	f.Problem = Tolerance
	f.Message = fmt.Sprintf("%s is %s, but in the reference %s: %s", got.name(f.Key, index), got.show(index), want.show(index), strings.Join(reasons, ", and "))
	if offences > 1 {
		f.Message += fmt.Sprintf(" (the worst of %d)", offences)
	}
	return index
}

// above rounds d only if it then still looks larger than bound.
func above(d, bound float64) string {
	if d > 1.01*bound {
		return strconv.FormatFloat(d, 'g', 4, 64)
	}
	return fmt.Sprint(d)
}

// deviation is the absolute, relative and ULP distance of element i. None is NaN.
func deviation(got, want *value, i int) [3]float64 {
	a, b := got.numbers[i], want.numbers[i]
	absolute, ulp := math.Abs(a-b), ulps(a, b)
	// From 2^53 on, rounding to a float can hide a whole difference. Two that were both written as floats mean those floats.
	if x, y := got.large[i], want.large[i]; x != y && (x == "" || y == "" || isInteger(x) || isInteger(y)) {
		absolute, ulp = distance(got.exact(i), want.exact(i)), max(ulp, 1)
	}
	switch {
	case absolute == 0:
		return [3]float64{}
	case math.IsInf(absolute, 0):
		return [3]float64{absolute, math.Abs(a/b - 1), ulp}
	}
	return [3]float64{absolute, absolute / math.Abs(b), ulp}
}

// distance rounds up, so that it exceeds every bound that the true one exceeds.
func distance(x, y *big.Rat) float64 {
	d, exact := x.Abs(x.Sub(x, y)).Float64()
	if !exact && !math.IsInf(d, 0) && x.Cmp(y.SetFloat64(d)) > 0 {
		return math.Nextafter(d, math.Inf(1))
	}
	return d
}

func (v *value) exact(i int) *big.Rat {
	if written, ok := new(big.Rat).SetString(v.large[i]); ok {
		return written
	}
	return new(big.Rat).SetFloat64(v.numbers[i])
}

func isInteger(written string) bool { return !strings.ContainsAny(written, ".eE") }

// ulps counts the steps from one float64 to another. The two zeros are one place.
func ulps(a, b float64) float64 {
	x, y := math.Float64bits(math.Abs(a)), math.Float64bits(math.Abs(b))
	if math.Signbit(a) != math.Signbit(b) {
		return float64(x + y)
	}
	return float64(max(x, y) - min(x, y))
}

func (v *value) shape() string {
	if v.list {
		return fmt.Sprintf("a list of length %d", len(v.numbers))
	}
	return "a single number"
}

func (v *value) show(i int) string {
	if written := v.large[i]; written != "" {
		return tomltext.Shorten(written)
	} else if n := v.numbers[i]; n == math.Trunc(n) {
		return strconv.FormatFloat(n, 'f', -1, 64)
	}
	return fmt.Sprint(v.numbers[i])
}
